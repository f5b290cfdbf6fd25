# Lines that show that a job failed, and not why.

- id: cancelled
  kind: follow-on
  match: ['\*\*\* (JOB|STEP) \S+ ON \S+ CANCELLED AT', '^KeyboardInterrupt', 'TERM_(OWNER|ADMIN|FORCE_\w+): job killed', 'forcing job termination']
  summary: the job was stopped from outside, and the log does not say why
  fix: '`sortie status` shows what the scheduler recorded'
  examples: ['slurmstepd: error: *** JOB 41 ON node2 CANCELLED AT 2024-01-05T10:00:00 ***']
- id: peer-gone
  kind: follow-on
  match:
    - '(Connection reset by peer|Connection closed by (remote )?peer|Broken pipe|BrokenPipeError|ConnectionResetError)'
    - '^EOFError:?\s*$'
    - '(UNAVAILABLE|UnavailableError).*(Socket closed|Connection reset)'
    - '(failed to recv, got 0 bytes|Cannot invoke RPC on closed channel|Horovod has been shut down)'
    - '(RayActorError|ActorDiedError|RendezvousClosedError)'
    - '(another task died|detected fatal errors|tasks are unhealthy \(stopped sending heartbeats)'
    - '^_?queue\.Empty'
  summary: a process lost its peer, and this log does not say what became of the peer
  fix: read the log of the process that ended first; `sortie logs --role ROLE --index N` picks one
  examples: ['RuntimeError: [pair.cc:525] Read error [192.0.2.3]:51230: Connection reset by peer']
- id: signalled
  kind: follow-on
  match:
    - '(SignalException: Process \d+ got signal|death signal, shutting down workers)'
    - '^[\w.]+(Error|Exception|Exit)\b.*(SIGTERM|SIGUSR\d|[Ss]ignal:? 15\b)'
    - '(^|line \d+: +\d+ |[\]\\/|])Terminated( {2,}.*)?$'
    - '\*\*\* SIGTERM received at'
  summary: the program was stopped by a signal, and the log does not say who sent it
  fix: '`sortie status` shows what the scheduler recorded'
  examples: ['torch.distributed.elastic.multiprocessing.api.SignalException: Process 4100 got signal: 15']
- id: r-stopped
  kind: follow-on
  match: ['^Execution halted']
  not_after: ['(^|\s)Error:']
  summary: R stopped, and the log does not say why
  fix: read the log before that line
- id: exited
  kind: follow-on
  match:
    - '(ChildFailedError|ProcessExitedException|ProcessRaisedException|CalledProcessError|UnexpectedStatusException|TrainingFailedError|TuneError|FailedJobError|UncompletedJobError|ExecuteUserScriptError)'
    - 'failed \(exitcode: -?\d+\)'
    - 'srun: error: \S+ tasks? [\d,-]+: |srun: (Job step aborted|Force Terminated)'
    - '(?i)(exited|exits|failed|terminated|finished|ended|died) with (a )?(non-?zero )?(exit |return |error )?(code|status)( of| =|:)? ?-?[1-9]'
    - '(?i)(returned|with) (a )?non-zero (exit |return )?(status|code)'
    - '(?i)\bexit[ _]?(code|status)\W{1,3}[1-9]\d*(:\d+)?\)?\.?\s*$'
    - '(mpirun|mpiexec|prterun) (noticed that|detected that|has exited due)'
    - '(MPI_ABORT was invoked|BAD TERMINATION OF ONE OF|application called MPI_Abort|Primary job +terminated normally)'
    - '(SSH command failed|BackoffLimitExceeded|CrashLoopBackOff|JOB_STATE_FAILED|\bState: FAILED)'
    - '(Error executing job with overrides|terminate called after throwing)'
    - '^make(\[\d+\])?: \*\*\* .*Error \d'
    - '^(\+ exit [1-9]\d*|FAILED)$'
    - 'Engine ?[Cc]ore (initialization failed|failed to start|encountered (an issue|a fatal))|Engine(Dead|Generate)Error|Engine process failed to start|WorkerProc (initialization failed|failed to start)'
    - '(?i)see (the )?(root cause|stack trace|errors?|logs?) above|KilledWorker|AlgorithmError: \W*(?i:exit code)'
    - 'terminated (for an unknown reason|with an error exit status)|Error executing process >|Exiting because a job execution failed'
  summary: the job failed, and its log does not say why
  fix: read the log before that line; `set -x` or more logging shows how far it gets
  examples:
    - 'srun: error: node02: task 1: Exited with exit code 1'
    - 'The replica master 0 exited with a non-zero status of 1.'
    - 'RuntimeError: Engine core initialization failed. See root cause above.'
- id: called-failed
  kind: follow-on
  match: ['(?i)\b(job|training|run|submission) (\S+ )?(has )?failed\b']
  unless:
    - '(?i)\b(if|when|whether) .* failed'
    - '^[\w.]+(Error|Exception): '
    - '(?i)failed\W+(0|false)\b'
    - '(?i)\brun \d{1,3} failed'
    - '\w(Error|Exception): .*\w(Error|Exception): '
  summary: the job failed, and its log does not say why
  fix: read the log before that line; `set -x` or more logging shows how far it gets
  examples: ['Training job failed']
