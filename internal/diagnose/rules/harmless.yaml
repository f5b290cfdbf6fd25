# Lines that look like errors, and are none. Those with a summary are named in the diagnosis.

- id: cuinit-without-gpu
  kind: harmless
  match: ['failed call to cuInit', 'kernel driver does not appear to be running on this host', 'Could not find cuda drivers on your machine']
  unless: ['MISMATCH|NOT_READY|COMPAT_NOT_SUPPORTED|INSUFFICIENT_DRIVER', '^[\w.]+Error: ']
  summary: '"failed call to cuInit" only says that TensorFlow found no GPU, and uses the CPU'
  examples: ['E cuda_driver.cc:351] failed call to cuInit: CUDA_ERROR_NO_DEVICE: no CUDA-capable device is detected']
- id: optional-gpu-library
  kind: harmless
  match: ['Could not (load dynamic|dlopen) library', 'Ignore above cudart dlerror']
  unless: ['^[\w.]+Error: ']
  summary: '"Could not load dynamic library" is TensorFlow looking for GPU libraries that it can do without'
  examples: ["W dso_loader.cc:64] Could not load dynamic library 'libcudart.so.11.0'; dlerror: libcudart.so.11.0: cannot open shared object file: No such file or directory"]
- id: factory-registered
  kind: harmless
  match: ['Unable to register cu\w+ factory', 'computation placer already registered']
  summary: '"Unable to register ... factory" is printed by every start of some TensorFlow versions'
  examples: ['E cuda_fft.cc:607] Unable to register cuFFT factory: Attempting to register factory for plugin cuFFT when one has already been registered']
- id: no-tensorrt
  kind: harmless
  match: ['TF-TRT Warning']
  summary: '"TF-TRT Warning" is about TensorRT, which training does not use'
  examples: ['W py_utils.cc:38] TF-TRT Warning: Could not find TensorRT']
- id: tensorflow-chatter
  kind: harmless
  match:
    - '(NUMA node read from SysFS had negative value|could not open file to read NUMA node|Could not identify NUMA node)'
    - '(Local rendezvous is aborting with status|Executor start aborting \(this does not indicate|BaseCollectiveExecutor::StartAbort (Out of range|OUT_OF_RANGE))'
    - '(Error occurred when finalizing GeneratorDataset|All log messages before absl::InitializeLog|layout failed: I)'
    - '(All attempts to get a Google authentication bearer token failed|CUPTI_ERROR_|Error in PredictCost)'
    - '(The caller indicates that this is not a failure|Garbage collection: deallocate free memory|Very slow compile\?)'
    - '(slow_operation_alarm\.cc|Results mismatch between different convolution|For simplicity, JAX has removed its internal frames)'
  examples: ['W bfc_allocator.cc:296] Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.1GiB with freed_by_count=0. The caller indicates that this is not a failure']
- id: jax-backend-probe
  kind: harmless
  match: ['Unable to initialize backend ']
  unless: ['(?i)RuntimeError|already in use|resource busy']
  summary: '"Unable to initialize backend" is JAX trying each kind of accelerator in turn'
  examples: ["INFO:jax._src.xla_bridge:Unable to initialize backend 'tpu': INTERNAL: Failed to open libtpu.so: libtpu.so: cannot open shared object file: No such file or directory"]
  counterexamples: ["RuntimeError: Unable to initialize backend 'cuda': FAILED_PRECONDITION: No visible GPU devices."]
- id: nccl-plugin
  kind: harmless
  match: ['NCCL INFO .*([Pp]lugin|libnccl-|Failed to open libibverbs|No device found)']
  summary: NCCL looked for optional plugins, and uses its own code
  examples: ['n1:7:7 [0] NCCL INFO NET/Plugin : Plugin load (libnccl-net.so) returned 2 : libnccl-net.so: cannot open shared object file: No such file or directory']
- id: ipv6-probe
  kind: harmless
  match: ['\[c10d\].*(Address family not supported|hostname of the client socket cannot be retrieved|IPv6 network addresses of)']
  summary: PyTorch's socket warnings are about IPv6 or a host's name, which it does without
  examples: ['[W socket.cpp:426] [c10d] The server socket cannot be initialized on [::]:29500 (errno: 97 - Address family not supported by protocol).']
- id: pip-resolver-note
  kind: harmless
  match: ["pip's dependency resolver does not currently take into account", 'requires .*, but you(.ll)? have .* which is incompatible', '^\S+ \S+ requires .*, which is not installed\.$', 'has requirement .*, but you.ll have']
  summary: pip's "ERROR" about its dependency resolver does not stop the install
  examples: ["ERROR: pip's dependency resolver does not currently take into account all the packages that are installed."]
- id: sampler-chatter
  kind: harmless
  match: ['^(Chain \d+:? +)?Exception: \w+_(lpdf|lpmf|rng|lcdf|lccdf): .*but must be']
  after: ['Metropolis proposal is about to be rejected']
  summary: Stan rejects a proposal now and then, and goes on
  examples: ["Chain 1 Informational Message: The current Metropolis proposal is about to be rejected because of the following issue:\nException: normal_lpdf: Scale parameter is 0, but must be positive!"]
- id: no-sound
  kind: harmless
  match: ['ALSA lib \w+\.c', ':audio\((error|warning)\)', 'XDG_RUNTIME_DIR (is invalid or )?not set', 'Fontconfig error', '_XSERVTrans\w+: ', 'Failed to connect to the bus']
  summary: messages about sound, fonts and the desktop do not matter to a batch job
  examples: ['ALSA lib conf.c:4732:(_snd_config_evaluate) function snd_func_card_driver returned error: No such file or directory', 'error: XDG_RUNTIME_DIR not set in the environment.']
- id: container-chatter
  kind: harmless
  match:
    - '^INFO: +(fuse2fs not found|gocryptfs not found|squashfuse not found|Cleanup error|underlay of|A fusermount error)'
    - '(Spawning fusermount3? to unmount failed|cannot find name for (group|user) ID|Unable to find image .* locally)'
    - '(no version information available|cannot change locale|cannot set terminal process group|no job control in this shell|tput: No value for|debconf: |Inappropriate ioctl for device$|stdin: is not a tty)'
    - 'from (LD_PRELOAD|/etc/ld\.so\.preload) cannot be preloaded'
    - "couldn't chdir to .*going to /tmp instead"
    - 'Unable to create TMPDIR|Setting TMPDIR to /tmp'
  examples: ["ERROR: ld.so: object 'libtcmalloc.so' from LD_PRELOAD cannot be preloaded (cannot open shared object file): ignored."]
- id: site-scripts
  kind: harmless
  match:
    - '^/etc/(slurm\S*/(pro|epi)log|profile\.d/)\S*: line \d+: '
    - 'srun: error: Ignoring conflicting option'
    - 'Exceeded (step|job) memory limit at some point'
  examples:
    - '/etc/slurm/prolog.d/stats.sh: line 5: /run/stats/0: Permission denied'
    - 'slurmstepd: error: Exceeded step memory limit at some point. Step may have been partially swapped out to disk.'
- id: workers-dismissed
  kind: harmless
  match: ['Worker VllmWorkerProcess pid \d+ died, exit code: -15']
  examples: ['ERROR 09-27 16:03:02 multiproc_worker_utils.py:120] Worker VllmWorkerProcess pid 26 died, exit code: -15']
- id: optional-extension
  kind: harmless
  match:
    - 'Failed to load image Python extension'
    - '(\.triton/autotune.?: No such file|compiler_compat/ld: |/ld: cannot find -l(aio|cufile)|async_io (requires|: please))'
    - '(failed to import\. Set the environment variable D4RL|Matplotlib created a temporary|Failed to (export|establish connection to the) metrics)'
    - '(There was an error initializing an OpenFabrics device|^wandb: (ERROR Failed to detect the name|(ERROR )?Network error \(\w+\)))'
    - '^(Error caught was|import error): No module named '
  examples: ['df: /home/u/.triton/autotune: No such file or directory']
- id: nfs-leftover
  kind: harmless
  match: ["Device or resource busy: '[^']*\\.nfs[0-9a-f]+'"]
  after: ['_run_finalizers|_remove_temp_dir']
  summary: '"Device or resource busy: .nfs..." comes from tidying a temporary folder on NFS'
  examples: ["  File \"/usr/lib/python3.9/multiprocessing/util.py\", line 133, in _remove_temp_dir\nOSError: [Errno 16] Device or resource busy: '.nfs00000a1'"]
- id: nothing-to-copy
  kind: harmless
  match: ['^(cp|mv|tar|cat|ls|rsync|zip|gzip): .*No such file or directory']
  after: ['Traceback \(most recent call last\)']
  examples: ["Traceback (most recent call last):\ncp: cannot stat 'model.pt': No such file or directory"]
- id: quoted-code
  kind: harmless
  match:
    - '^[\s│❱\d]*\s(raise \w|except\b.*:|(el)?if .*:$|print\(|(logger|logging|log|warnings)\.\w+\(|# )'
    - '^\++ (echo|printf|grep|trap|export|#)'
    - '^(?i:tip|hint|note): (?i:if|in case)\b'
    - '^(?i:if you (see|get|hit|run into|encounter))\b'
    - '^\S*test\S*::\S+ PASSED'
    - '^\s{4,}(assert |return |sys\.exit\(|parser\.error\(|[\w.]+ = \S+\()'
    - '^\s*│ [❱ ] +\d+ '
  examples: ['    raise RuntimeError("CUDA out of memory")', '+ grep -c "Permission denied" old.log', 'Tip: if you see CUDA out of memory, lower the batch size']
