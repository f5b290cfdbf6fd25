# Crashes in native code, and workers that die. A signal shows as its name, as its number with a minus sign or plus 128, or as a status of Windows.

- id: illegal-instruction
  kind: symptom
  cause: native-crash
  match:
    - 'Illegal instruction|caught illegal operation|Signals\.SIGILL|[Ss]ignal:? (4 \()?SIGILL|\(SIGILL\)'
    - '(?i)(exit ?code|exit status|return code|with code|status of)\W{1,8}(-4|132|3221225501|-1073741795)\b'
  unless: &not-a-crash ['CUDA error|(?i)\b(if|may|might|to avoid|potential root causes)\b|(?i)install(ed|ing) .*handler']
  summary: the program uses an instruction that this node's CPU does not have
  fix: rebuild the package without `-march=native`, install a build for older CPUs, or ask for a newer node
  examples: ['Illegal instruction (core dumped)', 'failed (exitcode: -4) local_rank: 0 (pid: 41) of binary: python']
- id: bus-error
  kind: symptom
  cause: native-crash
  match:
    - '(^|\d |: |[\]\\/|])Bus error( \(core dumped\)| {2,}|$)|Signals\.SIGBUS|[Ss]ignal:? (7 \()?SIGBUS|\(SIGBUS\)|Caught signal 7 \('
    - '(?i)(exit ?code|exit status|return code|with code|status of)\W{1,8}(-7|135)\b'
  unless: *not-a-crash
  summary: the program crashed with a bus error, which most often means that /dev/shm is full or that a mapped file has changed
  fix: use fewer data-loader workers or raise `resources.memory`; outside sortie, give Docker `--shm-size` or `--ipc=host`
  examples: ["[ERROR] [launch.py:321:sigkill_handler] ['python', 'train.py'] exits with return code = -7"]
- id: arithmetic-fault
  kind: symptom
  cause: native-crash
  match:
    - 'Floating point exception|Signals\.SIGFPE|[Ss]ignal:? (8 \()?SIGFPE|\(SIGFPE\)|SIGFPE received'
    - '(?i)(exit ?code|exit status|return code|with code|status of)\W{1,8}(-8|136|3221225620)\b'
  unless: *not-a-crash
  summary: native code divided by zero
  fix: 'upgrade nvidia-cublas and the framework, since old ones do this on newer GPUs, and look for an empty batch; `envs: {PYTHONFAULTHANDLER: 1}` shows the Python line'
  examples: ['Fatal Python error: Floating point exception']
- id: segmentation-fault
  kind: symptom
  cause: native-crash
  match:
    - '[Ss]egmentation fault|caught segfault|Signals\.SIGSEGV|[Ss]ignal:? (11 \()?SIGSEGV|\(SIGSEGV\)|SIGSEGV received|SIGSEGV\(-11\)|(?i:(exited on|killed by|terminated by) signal:? 11\b)'
    - 'Windows fatal exception: (access violation|stack overflow)|[Ee]xception: access violation (reading|writing)|0x[Cc]0000005\b'
    - '(?i)(exit ?code|exit status|return code|with code|status of)\W{1,8}(-11|139|3221225477|-1073741819|3221225725|-1073741571)\b'
  unless: *not-a-crash
  explains: [nccl-failure]
  summary: the program crashed in native code, with a segmentation fault
  fix: &find-the-line '`envs: {PYTHONFAULTHANDLER: 1}` shows the Python line; the usual reason is that the package at work there was built for another version of the framework, CUDA or the driver'
  examples:
    - 'run.sh: line 4: 811 Segmentation fault      (core dumped) python train.py'
    - 'E0101 10:00:00.100000 7 api.py:869] failed (exitcode: -11) local_rank: 0 (pid: 41) of binary: python'
    - "subprocess.CalledProcessError: Command '['python.exe', 'train.py']' returned non-zero exit status 3221225477."
    - 'RuntimeError: DataLoader worker (pid 41) is killed by signal: Segmentation fault.'
    - "Segmentation fault\nTraining complete."
  counterexamples: ['Set this flag to avoid a segmentation fault in old drivers']
- id: check-failed
  kind: symptom
  cause: native-crash
  match:
    - 'Check failed: (?P<check>.*\S)'
    - ': Assertion [`''](?P<check>.+)'' failed|^Assertion failed: (?P<check>.*)|LLVM ERROR: (?P<check>.*)'
    - '(?P<check>double free or corruption|(free|malloc|realloc|munmap_chunk)\(\): (invalid|corrupted|unaligned|double) \w+|corrupted (size vs|double-linked)|stack smashing detected)'
  unless: ['^[\w.]+Error: ']
  summary: 'a check in native code failed: ${check}'
  fix: that is a fault of the library that the line names, or of what it was given; try its newest version, or the one that the project pins
  examples:
    - 'F0101 10:00:00.100000 41 shape.h:12] Check failed: rank < 8'
    - "python: world.c:12: add_body: Assertion `mass > 0' failed."
    - 'free(): invalid pointer'
- id: thread-outlived-python
  kind: symptom
  cause: native-crash
  match: ['terminate called without an active exception']
  summary: a native thread aborted the program, as one does that is still running when Python exits
  fix: close what has threads before the script ends; with PyTorch, make the optimizer before `init_process_group`, and end with `del` of the DDP model and `destroy_process_group()`
  examples:
    - 'terminate called without an active exception'
    - "terminate called without an active exception\nAborted (core dumped)"
  counterexamples:
    - "Fatal Python error: Segmentation fault\nterminate called without an active exception"
    - "Traceback (most recent call last):\n  File \"train.py\", line 3, in <module>\n    main()\nKeyError: 'lr'\nterminate called without an active exception"
- id: aborted
  kind: symptom
  cause: native-crash
  match:
    - '\(core dumped\)|Fatal Python error: (Aborted|[A-Z_]\w+: )|(^|line \d+: +\d+ |[\]\\/|])Aborted( {2,}.*)?$|Abort trap: 6|killed by signal: Aborted'
    - 'Signals\.SIGABRT|[Ss]ignal:? (6 \()?SIGABRT|\(SIGABRT\)|SIGABRT received|SIGABRT\(-6\)|Windows fatal exception: code 0xc|R (?i:session aborted)|R encountered a fatal error'
    - '(?i)(exit ?code|exit status|return code|with code|status of)\W{1,8}(-6|134|3221226505|-1073740791|3221226356|-1073740940)\b'
  unless: *not-a-crash
  summary: native code aborted the program
  fix: *find-the-line
  examples: ['Aborted (core dumped)', 'Process finished with exit code -1073740791 (0xC0000409)']

- id: ray-worker-died
  kind: follow-on
  cause: worker-died
  match:
    - 'The actor died unexpectedly|A worker died or was killed|WorkerCrashedError|ActorUnavailableError|OwnerDiedError|LocalRayletDiedError|RayTaskError\(ActorDiedError\)'
    - 'have not registered within the timeout|The actor is dead because its worker process has died|Worker unexpectedly exits with a connection error'
  summary: one of Ray's workers died, and left no error of its own here; running out of memory is the usual reason
  fix: 'raise `resources: {memory: ...}`, give Ray no more CPUs than the job has, and read the worker''s own .err file in Ray''s logs for a crash'
  examples: ['ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.']
- id: worker-died
  kind: follow-on
  cause: worker-died
  match:
    - 'DataLoader worker \(pid.*(exited unexpectedly|killed by signal)|Pin memory thread exited unexpectedly|background workers are no longer alive'
    - 'BrokenProcessPool|TerminatedWorkerError|KilledWorker|subprocesses has abruptly died|Worker proc \S+ died unexpectedly|workers? (is|are) no longer alive'
    - 'Error in (un)?serialize\(.*(node|socklist|con)|did not deliver (a result|results)|Failed to retrieve the (result|value) of \w+Future'
  summary: a worker process died, and left no error of its own; running out of memory is the usual reason
  fix: 'use fewer workers, or raise `resources: {memory: ...}`; with no workers at all, an error in their code shows in the main process'
  examples:
    - 'RuntimeError: DataLoader worker (pid(s) 41) exited unexpectedly'
    - 'concurrent.futures.process.BrokenProcessPool: A process in the process pool was terminated abruptly'
