# Errors that no other rule knows, told by their subject and their complaint: every library has its own words for these.
# As weak symptoms they are tried after all other causes, and give way to any error before them.
# In a long log they are found through the traceback or the failure around them.

- id: worded-gpu-memory
  kind: symptom
  cause: cuda-oom
  weak: true
  match:
    - '(?i)(error|exception|fatal|critical)\b.*(\b(GPU|CUDA|VRAM)\b.{0,40}\b(OOM|memory (is )?(full|exhausted|insufficient)|allocation fail))'
    - '(?i)(error|exception|fatal|critical)\b.*(\b(not enough|insufficient|exceeds?|exhausted)\b.{0,30}\b(GPU|CUDA|device|VRAM) (memory|RAM))'
  unless: &bug ['\b(Key|Name|Attribute|Type|Index|Syntax|UnboundLocal)Error\b|(?i)\b(if|may|might)\b.*\b(error|exception)\b']
  summary: the GPU's memory is full
  fix: 'lower the batch size or the sequence length, use mixed precision or gradient checkpointing, or ask for a larger GPU with `resources: {accelerators: ...}`'
  examples: ["  File \"run.py\", line 4, in <module>\nRuntimeError: the model exceeds available GPU memory"]
- id: worded-driver
  kind: symptom
  cause: cuda-driver-mismatch
  weak: true
  match:
    - '(?i)(error|exception|fatal|critical)\b.*(\b(CUDA|NVIDIA|GPU) driver\b.{0,60}\b(too old|outdated|mismatch|incompatible|insufficient|not (compatible|supported)))'
    - '(?i)(error|exception|fatal|critical)\b.*(\b(update|upgrade) (your|the) (CUDA |NVIDIA |GPU )+driver)'
    - 'CUDA_ERROR_INVALID_PTX|PTX JIT compilation failed'
  unless: *bug
  summary: the node's NVIDIA driver does not fit the CUDA version that the program was built with
  fix: in `environment` or `image`, choose a build for a CUDA no newer than `nvidia-smi` shows on the node; if `nvidia-smi` itself fails, tell the site
  examples:
    - "  File \"run.py\", line 4, in <module>\nRuntimeError: CUDA driver 11.2 is incompatible with this build"
    - "  File \"run.py\", line 4, in <module>\nopenmm.OpenMMException: Error loading CUDA module: CUDA_ERROR_INVALID_PTX (218)"
- id: worded-gpu
  kind: symptom
  cause: gpu-not-visible
  weak: true
  match:
    - '(?i)(error|exception|fatal|critical)\b.*(\bno (\w+ ){0,2}(GPU|CUDA|OpenCL|ROCm|TPU|NVIDIA)[\w-]*( \w+){0,2} (found|available|detected|present|visible))'
    - '(?i)(error|exception|fatal|critical)\b.*(\b(GPU|CUDA) (device )?(\d+ )?(is not|not|was not) (found|present|visible|detected))'
  unless: *bug
  summary: the program wants a GPU that it cannot see
  fix: 'ask for one with `resources: {accelerators: 1}` or `--gpus 1`'
  examples: ["  File \"run.py\", line 4, in <module>\nLightGBMError: b'No OpenCL device found'"]
- id: worded-memory
  kind: symptom
  cause: host-oom
  weak: true
  match:
    - '(?i)(error|exception|fatal|critical)\b.*((could not|couldn''t|cannot|can''t|unable to|failed to) (allocate|reserve) .{0,30}\b(memory|bytes|[KMGT]i?B)\b)'
    - '(?i)(error|exception|fatal|critical)\b.*(\b(memory allocation (failed|error|failure)|bad allocation|(not enough|insufficient|out of) RAM|paging file is too small))'
  unless: *bug
  summary: the program ran out of memory
  fix: 'raise `resources: {memory: ...}` or `--mem`, or load the data in pieces'
  examples: ["  File \"run.py\", line 4, in <module>\nRuntimeError: failed to allocate 9000 MB for the index"]
- id: worded-disk
  kind: symptom
  cause: disk-full
  weak: true
  match:
    - '(?i)(error|exception|fatal|critical)\b.*(\b(not enough|insufficient|no|out of) (free |more |available )?(disk |storage |drive )?(space|storage) (left|available|on|in|to|for)\b|\b(storage|volume|drive) (is )?full\b)'
  unless: *bug
  summary: a disk that the job writes to is full
  fix: keep fewer checkpoints, free space with `sortie gc`, or point the target's `root` and `cache`, or `TMPDIR` under `envs`, at a larger disk
  examples: ["  File \"run.py\", line 4, in <module>\nRuntimeError: not enough free space on /scratch"]
- id: worded-opengl
  kind: symptom
  cause: opengl-unavailable
  weak: true
  match:
    - '(Error|Exception|ERROR|FATAL)\b.*\b(OpenGL|GLX|EGL|OSMesa|GLEW)\b'
    - '\bGL(X\w*)?(Exception|Error): '
  unless: *bug
  summary: the program cannot get a working OpenGL
  fix: 'set `display: egl`, or `display: virtual` for software rendering; with an `image`, Mesa (libgl1-mesa-dri, libegl1) must be in it'
  examples: ["  File \"run.py\", line 4, in <module>\npyglet.gl.glx_info.GLXInfoException: pyglet requires an X server with GLX"]
- id: worded-display
  kind: symptom
  cause: no-display
  weak: true
  match:
    - '(?i)(error|exception|fatal|critical)\b.*(\b(no|without an?|requires? an?|needs? an?) (X11 |X |graphical |valid )?(display|X server)\b|\bheadless (environment|server|machine))'
  unless: *bug
  summary: the program wants a display, and the job has none
  fix: 'set `display: virtual`, or `display: egl` for a simulator that renders without one; for plots alone, `envs: {MPLBACKEND: Agg}`'
  examples: ["  File \"run.py\", line 4, in <module>\nRuntimeError: the viewer needs a display"]
- id: worded-certificate
  kind: symptom
  cause: tls-certificates
  weak: true
  match:
    - '(?i)(error|exception|fatal|critical)\b.*(\b(untrusted|invalid|unknown|self.signed|bad) (SSL |TLS |server |root )?(certificate|CA\b)|\bcertificate.{0,20}\b(not trusted|invalid|not valid))'
  unless: *bug
  summary: a server's certificate cannot be verified with the authorities that the job knows
  fix: point `SSL_CERT_FILE`, `REQUESTS_CA_BUNDLE` and `PIP_CERT` under `envs` at the site's CA bundle; in a container, sortie puts the host's at `$SSL_CERT_FILE`
  examples: ["  File \"run.py\", line 4, in <module>\nRuntimeError: untrusted server certificate"]
- id: worded-download
  kind: symptom
  cause: no-network
  weak: true
  match:
    - '(?i)(error|exception|fatal|critical)\b.*((could not|couldn''t|cannot|can''t|unable to|failed to) (connect to|reach) \W?(https?://|the (internet|hub|server|index)))'
    - '(?i)(error|exception|fatal|critical)\b.*(https?://.*\b(timed out|unreachable|connection (failed|aborted)))'
    - '(?i)(error|exception|fatal|critical)\b.*(\b(are you|you are|you appear to be) (offline|connected to)|\bcheck your (network|internet|proxy))'
  unless: *bug
  summary: a download could not reach its server; compute nodes often have no internet
  fix: fetch models and data under `download`, which runs on the login node, and list packages under `environment`; set `WANDB_MODE` to offline, or the site's `https_proxy`, under `envs`
  examples: ["  File \"run.py\", line 4, in <module>\nRuntimeError: could not reach https://example.org/weights.pt"]
- id: worded-conda
  kind: symptom
  cause: conda-broken
  weak: true
  match:
    - '(?i)(error|exception|fatal|critical)\b.*((could not|couldn''t|cannot|can''t|unable to|failed to) (create|activate|find|solve) (the )?conda env)'
    - '^(critical +libmamba |(Create)?Conda\w*(Error|Exception):)'
  unless: *bug
  summary: conda could not make or enter the environment
  fix: 'have sortie build it, with `environment: {conda: environment.yml}`'
  examples: ["  File \"run.py\", line 4, in <module>\nRuntimeError: could not activate the conda environment"]
- id: worded-version
  kind: symptom
  cause: python-version-conflict
  weak: true
  match:
    - '(?i)(error|exception|fatal|critical)\b.*(\b(incompatible|unsupported|mismatched|outdated|wrong) (python|torch|pytorch|tensorflow|numpy|jax|keras|transformers|package|library) versions?\b)'
    - '(?i)(error|exception|fatal|critical)\b.*(\b(python|torch|pytorch|tensorflow|numpy|jax|keras|transformers|installed)\b.{0,30}\bversion\b.{0,40}\b(incompatible|not (compatible|supported)|too (old|new)|mismatch|or (newer|higher|later|above)))'
    - '(?i)(error|exception|fatal|critical)\b.*(\b(requires?|needs?) [a-z][\w-]+ ?(>=|==|<=?) ?\d+\.\d)'
  unless: *bug
  summary: the versions of some packages, or of Python, do not fit together
  fix: 'change the pins in the file under `environment`, or choose another `environment: {python: ...}`'
  examples: ["  File \"run.py\", line 4, in <module>\nValueError: this model requires timm>=0.9.2"]
- id: worded-module
  kind: symptom
  cause: python-module-missing
  weak: true
  match:
    - '(?i)(error|exception|fatal|critical)\b.*(\b(is|are) not installed|\b(please|you (need to|must|should)) install\b|\b(package|module|library) \S+ (is )?(not found|missing|required))'
    - '(?i)(error|exception|fatal|critical)\b.*(\b(apex|flash.?att\w+( 2)?|xformers|deepspeed|triton|bitsandbytes|tensorboard|wandb|horovod|mpi4py)\W? is (not available|required|missing))'
  unless: *bug
  not_after: ['^Error( in |:)|\b(apt|yum|brew)\b']
  summary: a Python package that the line names is not installed
  fix: 'add its package to the file in `environment: {requirements: ...}`, or activate the right environment in `setup`'
  examples: ["  File \"run.py\", line 4, in <module>\nAssertionError: Flash Attention is not available, but is needed for dense attention"]
- id: worded-arguments
  kind: symptom
  cause: bad-arguments
  weak: true
  match:
    - '(?i)(error|exception|fatal|critical)\b.*(command.line (option|argument|flag|parameter))'
    - '(?i)(error|exception|fatal|critical)\b.*(\b(invalid|unknown|unrecogni[sz]ed|unexpected|missing( required)?) (value for )?(option|argument|flag|parameter)s?:? \W?--\w)'
    - '(?i)(error|exception|fatal|critical)\b.*(\s\W?--[a-z][\w-]+\W? (is required|must be|was not (given|provided|specified))|\b(must|please) (specify|provide|set|pass) \W?--[a-z])'
  unless: *bug
  summary: the program refused its arguments
  fix: correct the command in `run`
  examples: ["  File \"run.py\", line 4, in <module>\nValueError: --data_dir is required"]
- id: worded-permission
  kind: symptom
  cause: permission-denied
  weak: true
  match:
    - '(?i)(error|exception|fatal|critical)\b.*(\b(no|insufficient|lacks?|missing|not have) (the )?(read|write|execute) (permissions?|access)|\b(not|un-?) ?writ(e)?able\b|\bdo(es)? not have permission to (write|read|create))'
  unless: *bug
  summary: the job may not use a file that it needs
  fix: write under `$SORTIE_OUTPUT` or the working folder, and point caches there under `envs`; a script needs `chmod +x`
  examples: ["  File \"run.py\", line 4, in <module>\nRuntimeError: no write access to /opt/cache"]
- id: worded-file
  kind: symptom
  cause: file-not-found
  weak: true
  match:
    - '(?i)(error|exception|fatal|critical)\b.*([ ''"`][\w./~-]+\.(csv|tsv|jsonl?|ya?ml|txt|pth?|ckpt|bin|safetensors|h5|hdf5|np[yz]|pkl|parquet|rds|xml|jpe?g|png|wav|zip|tar|gz)[''"`]?,? (is |was )?(not found|missing|does not exist|doesn''t exist|not exists?))'
    - '(?i)(error|exception|fatal|critical)\b.*(\b(file|directory|folder|path|checkpoint) (is )?(not exists?|missing)\b|\b(missing|no such|non-?existent) (input |data |config |model )?(file|directory|folder|path|checkpoint)\b)'
    - '(?i)(error|exception|fatal|critical)\b.*((could not|couldn''t|cannot|can''t|unable to|failed to) (find|locate) (the )?(\w+ )?(file|directory|folder)\b)'
  unless: *bug
  summary: a file that the job needs does not exist where the job runs
  fix: check the path; list data under `inputs`, take an ignored file back with a `!` line in .sortieignore, or add a host's folder to `mounts`
  examples: ["  File \"run.py\", line 4, in <module>\nRuntimeError: weights.ckpt not found"]
  counterexamples: ['KeyError: ''train.csv'' not found']
