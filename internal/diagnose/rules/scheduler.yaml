# Verdicts and refusals of Slurm, PBS, LSF, Grid Engine, Kubernetes and the clouds' job services.

- id: time-limit
  kind: root
  cause: time-limit
  match:
    - '(?i)DUE TO TIME LIMIT'
    - '(?i)job killed: (walltime|cput) \S+ exceeded limit'
    - 'TERM_(RUNLIMIT|CPULIMIT|DEADLINE)'
    - 'exceeded (hard|soft) wallclock time|enforced h_rt'
    - 'has exceeded its time limit|(?i:job step timed out|job exceeded (its |the )?(wall ?time|time limit|resource walltime))'
    - '(State\W+TIMEOUT\b|Slurm Job_id=.*, TIMEOUT)'
    - '(?i)was active (on the node )?longer than (the )?specified deadline|reason\W+DeadlineExceeded'
    - 'MaxRuntimeExceeded|MaxWaitTimeExceeded|Job attempt duration exceeded timeout'
    - '(?i)(job|run|task|training) (\S+ )?(has )?(exceed(ed|ing)|reached|ran longer than) (the |its )?max(imum|\.)? ?(allowed )?(run ?time|run ?duration|running time|execution time|wall ?time)'
    - 'this job is timed-out|timed-out and not checkpointable|has timed out\. Ran \d+ minutes'
    - 'CPU time limit exceeded'
    - 'exit code 50005\b'
    - '(?i)job\b.* exceeded (its |the )?(wall.?clock|wall.?time|time.?out|time.limit|maximum (execution|run) ?time)'
    - '^\d+(_\d+)?(\.\w+)?[ |].*[ |]TIMEOUT([ |]|$)'
    - '(?i)\b(wall.?time|wall.?clock) limit (was |has been )?(exceeded|reached)'
    - '[|│] +TIMEOUT +[|│]|(?i:terminateReason\W+MaxWallClockTime)'
    - '(?i)\bjob\b.* (ran longer than|exceeded) the maximum (allowed )?time'
  unless: ['(?i)\b(if|when|before|in case|to avoid)\b']
  summary: the job reached its time limit
  fix: 'raise `resources: {time: ...}` or `--time`, or save checkpoints and set `resume: true`'
  examples:
    - 'slurmstepd-c1: error: *** JOB 1 ON c1 CANCELLED AT 2024-12-25T08:12:14 DUE TO TIME LIMIT ***'
    - '=>> PBS: job killed: walltime 3630 exceeded limit 3600'
    - 'TERM_RUNLIMIT: job killed after reaching LSF run time limit.'
    - 'Warning  DeadlineExceeded  job-controller  Job was active longer than specified deadline'
    - 'Stopping - Training job stopped: MaxRuntimeExceeded'
    - 'MOAB_INFO:  job exceeded wallclock limit'
- id: node-failed
  kind: root
  cause: node-failure
  match:
    - '(?i)DUE TO (a )?NODE FAILURE'
    - '\b[Nn]ode failure on \S+'
    - '\bNODE_FAIL\b|\bBOOT_FAIL\b'
    - '(?i)job .*(requeued|killed|terminated|deleted).*node (failure|down)|node \S+ (is )?(not responding|went down)'
    - '(ORTE|PRTE) has lost communication with (a|its) (remote )?daemon'
    - '\bNodeLost\b|\bNodeNotReady\b|Node \S+ which was running pod .* is unresponsive'
    - 'compute\.instances\.hostError|exit code 5000[23]\b'
    - "lost communication with .*(sister|MS)|job requested to die.*sister|TERM_HOST|(?i:could not be reached.*sister mom)"
    - 'SISTER_EOF|ping RPC timeout from|(?i:due to (a )?(host error|hardware (failure|error|fault))|failed a hardware health check)'
    - 'Node unexpectedly rebooted'
  unless: ['--signal|--mail-type|(?i)\bif\b']
  summary: a node of the job failed; this is no fault of the job
  fix: 'run it again; with `resume: true` that happens by itself. `--exclude NODE` avoids the node'
  examples:
    - 'slurmstepd: error: *** JOB 7 ON n3 CANCELLED AT 2024-03-01T02:00:00 DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ***'
    - 'srun: error: Node failure on node03'
    - 'ORTE has lost communication with a remote daemon.'
- id: preempted
  kind: root
  cause: preempted
  match:
    - 'DUE TO (PREEMPTION|JOB REQUEUE)'
    - 'TERM_PREEMPT|\bPREEMPTED\b|compute\.instances\.preempted|exit code 50001\b'
    - '(?i)\b(was|were|been|being|is|got|job|instance|vm|node|pod|tpu|cluster) pre-?empted\b'
    - '(?i)\bpreempted (by|in order to) |PreemptionByScheduler|PreemptionByKubeScheduler'
    - '(?i)(received|got) (a )?(spot |preemption |interruption |termination |eviction )+(notice|notification|warning)|preemption (notice|signal) received|received preemption signal'
    - '(?i)spot (instance|vm|task|capacity)s? (\S+ )?(was |has been |is being |will be )?(interrupt|reclaim|terminated|evict)|SpotInterruption|instance-terminated-no-capacity|BidEvictedEvent|SpotInstanceTermination'
    - 'Host EC2 \(instance \S+\) terminated'
    - 'terminated in response to imminent node shutdown'
    - '(?i)terminated.* due to (a )?(host )?maintenance|due to (spot |vm )?preemption'
    - '(?i)spot (instance )?(interruption|termination|eviction) (notice|warning)(:| received| detected)|termination is imminent|preempted (the|this|your) (instance|vm|job|node)'
    - '(?i)\b(reason|state|status)\W+Preempt(ed|ing)\b|instance-action.*"(terminate|stop)"'
  unless: ['(?i)\b(if|when|can be|may be|might be|not|never|in case)\b.{0,30}(pre-?empt|interrupt)', '(?i)preempted\W+(false|0\b|no\b)', '(?i)sequence group|KV cache', '(?i)no preemption victims']
  summary: the machine was taken away for other work
  fix: 'save checkpoints and set `resume: true`, or use a partition or machines that cannot be preempted'
  examples:
    - 'slurmstepd: error: *** JOB 6 ON n4 CANCELLED AT 2024-06-18T13:05:36 DUE TO PREEMPTION ***'
    - 'TERM_PREEMPT: job killed after preemption.'
    - 'The TPU was preempted while the job ran'
    - 'Host EC2 (instance i-0123456789abcdef0) terminated.'
    - 'Spot interruption notice: the instance will be terminated in 2 minutes'
  counterexamples: ['checkpointing every 5 minutes in case the job is preempted']
- id: hardware-fault
  cause: node-failure
  match:
    - '(?i)uncorrectable (ECC|NVLink|memory) error|ECC_UNCORRECTABLE|ECCUncorrectable|NVLINK_UNCORRECTABLE|double.bit ECC error'
    - '(?i)has fallen off the bus|GPU is lost|GPU requires reset|Unable to determine the device handle for GPU'
    - 'NVRM: Xid \([^)]*\): (48|62|64|74|79|95|119|120)\b'
    - '\[Hardware Error\]|Machine check exception|Kernel panic - not syncing|HW Exception by GPU'
    - 'Invalid access of peer GPU memory over nvlink or a hardware error'
    - 'has been marked dead because the detector has missed too many heartbeats|NodeDiedError'
    - 'Task launch for \S+ failed on node|(?i:prolog failure|prolog failed)'
    - 'Cannot send after transport endpoint shutdown|Transport endpoint is not connected: |\[Errno 5\] Input/output error: |Stale file handle'
    - 'is dead because its node has died'
  unless: ['(?i)errors?\W+(0|none|N/A)\s*$|\b(0|no) uncorrectable']
  explains: [nccl-failure, gpu-not-visible]
  summary: a node's hardware or filesystem failed; this is no fault of the job
  fix: 'run it again, and tell the site; `--exclude NODE` avoids the node'
  examples:
    - 'RuntimeError: CUDA error: uncorrectable ECC error encountered'
    - 'NVRM: Xid (PCI:0000:3b:00): 79, pid=0, GPU has fallen off the bus.'
    - 'The actor is dead because its node has died. Node Id: 5d11'
  counterexamples: ['uncorrectable ECC errors: 0']
- id: slurm-account
  cause: slurm-request-invalid
  match:
    - 'Invalid (account or account/partition|qos specification)'
    - 'Job violates accounting/QOS policy'
    - '(error|Reason)\W+(QOS|Assoc)(Max|Min|Grp)\w+'
    - "User's group not permitted to use this partition"
  summary: Slurm refused the job's account or QOS, or the job is over their limits
  fix: set `account` and `qos` in the target or with `--account` and `--qos`, or ask for less; `sacctmgr show assoc user=$USER` lists yours
  examples: ['sbatch: error: Batch job submission failed: Invalid account or account/partition combination specified', 'sbatch: error: QOSMaxWallDurationPerJobLimit']
- id: slurm-request
  cause: slurm-request-invalid
  match:
    - '(Batch job submission failed|Unable to allocate resources|Job submit/allocate failed|Unable to create step for job \d+|allocation failure): (?P<why>.*)'
    - '(?P<why>Invalid generic resource \(gres\) specification|Requested node configuration is not available|Requested time limit is invalid|Memory specification can not be satisfied|More processors requested than permitted|Node count specification invalid)'
    - '(sbatch|salloc|srun): (error|fatal): (?P<why>((?i:invalid)|Unable to (interpret|parse)|No partition specified|Requested \w+ |CPU count|Too many|Partition|This does not look like a batch|You must|Please specify).*|.*(mutually exclusive|set by two different).*)'
    - '(sbatch|salloc|srun): (?P<why>(unrecognized|invalid) option.*|option .* (requires an argument|is ambiguous).*)'
    - '\(?(?P<why>PartitionTimeLimit|PartitionNodeLimit|PartitionConfig|BadConstraints)\)'
    - 'qsub: (?P<why>(Unknown (queue|resource)|Job (exceeds|violates|rejected)|Illegal attribute|illegal -|would exceed|Bad UID|submit error|Access to queue|Invalid [Aa]ccount).*)'
    - '(?P<why>.*)\. Job not submitted'
    - 'Unable to run job: (?P<why>.*)'
    - '(?P<why>Job (was )?rejected (by all possible|because ).*)'
  unless: ['Socket timed out|Unable to contact slurm controller|temporarily un|I/O error|(?i)disk quota|no space']
  summary: 'the scheduler refused the request: ${why}'
  fix: change `resources` (`partition`, `time`, `memory`, `cpus`, `accelerators`) or the target's `sbatch_options`; `sortie check` says what the cluster offers
  examples:
    - 'sbatch: error: invalid partition specified: gpu'
    - 'srun: error: Unable to allocate resources: Requested node configuration is not available'
    - "sbatch: unrecognized option '--gpu=1'"
    - 'qsub: Job exceeds queue resource limits'
    - 'Bad resource requirement syntax. Job not submitted.'
    - 'qsub: PBS: Job rejected by all possible destinations'
- id: slurm-site-refusal
  cause: slurm-request-invalid
  weak: true
  match: ['(sbatch|salloc): error: \W*(?P<why>\w.*)']
  unless: ['(?i)timed out|unable to (contact|open)|temporarily|I/O error|connect|permission denied|no such file|munge|spank: |fetch.config|res_nsearch|expected UNIX']
  summary: 'the scheduler refused the request: ${why}'
  fix: change `resources`, or the target's `account`, `partition` or `sbatch_options`, as the site's message says
  examples:
    - 'sbatch: error: GPU jobs need at least one CPU for each GPU'
    - 'sbatch: error: *** partition ''h200'' is not valid for this job'
  counterexamples: ['sbatch: error: fetch_config: DNS SRV lookup failed']
