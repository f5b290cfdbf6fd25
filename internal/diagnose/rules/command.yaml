# The command line, its files and its image. A carriage return inside a line ends a frame, as after a progress bar.

- id: crlf
  kind: root
  cause: crlf-script
  match:
    - 'script contains DOS line breaks|script is written in DOS/Windows text format'
    - '(?P<path>[^\s:]+): (line \d+: )?.*(\\r''?|\^M): (command not found|not found|No such file or directory|bad interpreter|invalid option|numeric argument required)'
    - '(\\r|\^M|\\015)[''’"]*: (command not found|No such file or directory|bad interpreter|\[Errno 2\])'
    - 'syntax error near unexpected token .*(\\r|\^M)'
    - '^[''’]?: (command not found|not found|No such file or directory|bad interpreter|invalid option)'
    - 'Illegal option -(\\r)?$|(invalid \w+( value)?|No such file or directory): ''[^'']*\\r'''
    - '(?i)(uses|has|contains) (Windows|DOS|CRLF)(-style)? line (endings|breaks)|#015\W*: (command not found|not found|No such file|bad interpreter|invalid option)'
  summary: '${path:-the script} has Windows line endings'
  fix: save it with LF endings (`dos2unix`), and keep it so with `*.sh text eol=lf` in .gitattributes
  examples:
    - 'sbatch: error: Batch script contains DOS line breaks (\r\n)'
    - "run.sh: line 2: $'\\r': command not found"
    - "/usr/bin/env: 'python3\\r': No such file or directory"
    - 'bash: ./run.sh: /bin/bash^M: bad interpreter: No such file or directory'
    - "/usr/bin/env: bash\r: No such file or directory"
    - 'set: -#015: invalid option'
- id: shell-not-found
  cause: crlf-script
  match: ['(?P<path>[^\s:]+\.sh): cannot execute: required file not found']
  summary: 'the shell that the #! line of ${path} names does not exist; Windows line endings are the usual reason'
  fix: save it with LF endings (`dos2unix`), and check its first line
  examples: ['bash: ./run.sh: cannot execute: required file not found']
- id: nodes-of-another-architecture
  cause: exec-format
  match: ['/bin/(runner|sortie)-[\w-]+: (cannot execute binary file|Exec format error)']
  summary: the job's node has another architecture than the login node, so sortie's own runner does not start there
  fix: give the target a `host` that is a login node of that architecture, or pick another partition
  examples: ['slurm_script: line 9: /home/a/.sortie/bin/runner-0a1b2c-amd64: cannot execute binary file: Exec format error']
- id: wrong-architecture
  cause: exec-format
  match:
    - '(?i)exec format error|cannot execute binary file'
    - "image's architecture \\(\\w+\\) could not run on the host|image targets '?\\w+'?, cannot run on|Bad CPU type in executable|is not a valid Win32 application"
    - 'invalid ELF header|wrong ELF class|incompatible architecture \(have'
  summary: the program was built for another kind of machine, or is a script without a `#!` line
  fix: 'build it for the target; `image: {dockerfile: PATH}` does so by itself. Start a script with `#!/bin/sh` or the like'
  examples: ['exec /bin/sh: exec format error', "OSError: [Errno 8] Exec format error: './sim'"]
- id: pull-failed
  cause: image-pull-failed
  match:
    - 'ErrImagePull|ImagePullBackOff|InvalidImageName|ErrImageNeverPull|CannotPullContainerError|CannotPullImageManifestError'
    - '(?i)(failed to|unable to|cannot|could not|error|back-off) (pull(ing)?|download) (and unpack )?(the )?(docker |container )?image|pull access denied'
    - '(?i)manifest (for \S+ not found|unknown)|no matching manifest for|reading manifest \S+ in |requested access to the resource is denied|reached your (unauthenticated )?pull rate limit'
    - 'Unable to handle \S+://\S* uri|[Ww]hile making image from oci registry|conveyor failed to get|while pulling (library |oci )?image'
    - 'initializing source docker://|short-name .*did not resolve|short-name resolution enforced|failed to resolve (source metadata|reference)'
    - 'Error response from daemon: (Get|Head|unauthorized|denied|toomanyrequests)|docker: invalid reference format'
    - 'pyxis: failed to import docker image|\[ERROR\] URL \S+/manifests/\S+ returned error code'
    - 'While pulling \w+ image|Unable to pull \w+://|unable to copy from source docker://|failed to get (manifest|checksum) for|Unable to handle \S+ uri'
    - '(?i)(failed to|unable to|cannot|could not|error) (pull(ing)?|fetch(ing)?) (the )?((singularity|apptainer|docker|oci) (image|container)|container\b)|(pulling (the )?(container|image)|(image|docker) pull) (has )?failed'
  unless: ['(?i)no space left|quota exceeded|x509: ', '(?i)(download) (the )?image (\d|http|from http)']
  summary: the image could not be pulled; its name or tag is wrong, it is private, or the registry is out of reach
  fix: check the name in `image`; for a private one, `docker login` on the laptop, through which sortie then sends it
  examples:
    - "docker: Error response from daemon: pull access denied for lab/sim, repository does not exist or may require 'docker login'"
    - 'Warning  Failed  kubelet  Error: ImagePullBackOff'
    - 'slurmstepd: error: pyxis: failed to import docker image'
    - 'java.lang.IllegalStateException: Failed to pull singularity image'
- id: empty-flag-value
  cause: bad-arguments
  match:
    - "flag (?P<flag>--?[\\w.-]+)=: "
    - "argument (\\S+/)?(?P<flag>--?[\\w.-]+)\\S*: invalid (\\w+ value|choice): ''"
    - "Invalid value for '(?P<flag>--?[\\w.-]+)'.*: '' is not"
    - 'argument (\S+/)?(?P<flag>--?[\w.-]+)\S*: expected (one|at least one) argument'
    - "Missing value for flag (?P<flag>--?[\\w.-]+)|Option '(?P<flag>--?[\\w.-]+)' requires an argument"
  summary: '${flag} got an empty value'
  fix: a variable in the command is probably not set; add it under `envs` or pass it with `--env`
  examples:
    - "FATAL Flags parsing error: flag --actors=: invalid literal for int() with base 10: ''"
    - "train.py: error: argument --seed: invalid int value: ''"
    - 'train.py: error: argument -l/--lr: expected one argument'
- id: unknown-flag
  cause: bad-arguments
  match:
    - 'error: unrecognized arguments: (?P<flag>[^\s=]+)'
    - "Unknown command line flag '(?P<flag>[^']+)|No such option:? '?(?P<flag>-[\\w.-]+)|error: no such option: (?P<flag>\\S+)"
    - "arguments are not used by the HfArgumentParser: \\['(?P<flag>[^'=]+)|Could not consume arg: (?P<flag>[^\\s=]+)"
    - "Could not (override|append to config.*) '(?P<flag>[^']+)'"
    - "(?i)(: |^)(unrecognized|unknown|invalid|illegal) (option|flag|argument)s?:? (-- )?[`'\"]?(?P<flag>-[\\w.-]+)|flag provided but not defined: (?P<flag>\\S+)|: invalid option -- "
    - 'long flag "(?P<flag>[^"]+)" is invalid|unexpected argument .(?P<flag>-[\w.-]+). found'
    - '\) unrecognized arguments:|No action for (key|destination key) "(?P<flag>[^"]+)|Unrecognized (options|arguments): (?P<flag>-\S+)'
  unless: ['^(sbatch|srun|salloc): ', '^\s*(gcc|g\+\+|cc1\w*|nvcc)']
  summary: 'the program does not know ${flag:-an option that it was given}'
  fix: correct the command in `run`, or teach the script that option
  examples:
    - 'train.py: error: unrecognized arguments: --local-rank=1'
    - "Could not override 'optim.lrr'."
    - 'Error: No such option: --epoch'
- id: bad-flag
  cause: bad-arguments
  match:
    - 'error: (argument|the following arguments are required:|ambiguous option:|one of the arguments) (?P<flag>[\w./-]+)'
    - 'Flags parsing error(: flag (?P<flag>--[\w.-]+))?|IllegalFlagValueError|UnrecognizedFlagError|error: too few arguments'
    - "(Error: |│ )(Invalid value for|Missing (option|argument)) '?(?P<flag>[\\w.-]+)|Got unexpected extra argument|Error: No such command "
    - 'received no value for the required argument: (?P<flag>\w+)|ERROR: Missing required flags'
    - "OverrideParseException|LexerNoViableAltException|Error parsing override|(mismatched|extraneous) input '.*' expecting|no viable alternative at input|Error merging override"
    - "Missing mandatory value: (?P<flag>\\S+)|You must specify '(?P<flag>[^']+)', e\\.g|In '[^']+': Could not find '[^']+/"
    - 'Error in getopt\(|There are not enough slots available in the system'
    - 'ERROR: \(gcloud[\w.-]+\) argument (?P<flag>[\w-]+)|error: Validation failed: '
  unless:
    - 'does not exist|No such file'
    - 'invalid choice: ''activate'''
    - '^conda: error: argument (?i:command)'
  summary: 'the program refused its arguments: ${flag:-one of them} is missing or has a bad value'
  fix: correct the command in `run`
  examples:
    - 'train.py: error: the following arguments are required: --data'
    - "Error: Invalid value for '--epochs': 'ten' is not a valid integer."
    - "mismatched input '=' expecting <EOF>"
- id: unknown-setting
  cause: bad-arguments
  match:
    - 'Some keys are not used by the HfArgumentParser: \[''(?P<flag>[^'']+)'
    - 'The fields `(?P<flag>[^`]+)`.* are not valid for \w+|Key ''(?P<flag>[^'']+)'' not in ''\w+''$'
  summary: the program does not know the setting ${flag}
  fix: correct its name in the command or the configuration; if that was written for another version of the program, install that version
  examples: ["ValueError: Some keys are not used by the HfArgumentParser: ['eval_stratgy']"]
- id: lightning-devices
  cause: rendezvous-failed
  match: ['You set `devices=(?P<devices>\d+)` (in Lightning, but the number of tasks per node|and `num_nodes=\d+` in Lightning, but the product)']
  summary: Lightning wants ${devices} processes on each node, and the job has another number
  fix: 'set `procs_per_node: ${devices}` and the same `num_nodes` as the Trainer has, or change its `devices`'
  examples:
    - 'ValueError: You set `devices=2` in Lightning, but the number of tasks per node configured in SLURM `--ntasks-per-node=1` does not match. HINT: Set `devices=1`.'
    - 'ValueError: You set `devices=4` and `num_nodes=1` in Lightning, but the product (4 * 1) does not match the world size (1).'
- id: lightning-nodes
  cause: rendezvous-failed
  match: ['You set `num_nodes=(?P<nodes>\d+)` in Lightning, but the number of nodes']
  summary: the Trainer has num_nodes=${nodes}, and the job has another number of nodes
  fix: 'give the Trainer `num_nodes=int(os.environ["SORTIE_NUM_NODES"])`'
  examples: ['ValueError: You set `num_nodes=1` in Lightning, but the number of nodes configured in SLURM `--nodes=2` does not match. HINT: Set `num_nodes=2`.']
- id: usage-error
  cause: bad-arguments
  weak: true
  match: ['^[\w.-]+\.(py|R|sh): error: (?P<why>.*)']
  after: ['(?i)usage: ']
  summary: 'the program refused its arguments: ${why}'
  fix: correct the command in `run`
  examples: ["usage: train.py [-h]\ntrain.py: error: --lr must be positive"]
- id: usage-printed
  kind: hint
  cause: bad-arguments
  match: ['^[Uu]sage: \S*(\.sh|\.py|\.R|python|Rscript)\b']
  explains: [unknown]
  summary: the program printed how to call it, and stopped
  fix: correct the command in `run`
  examples: ["Usage: train.sh DATA OUT\nsrun: error: n1: task 0: Exited with exit code 2"]
- id: not-a-git-repository
  cause: file-not-found
  weak: true
  match: ['InvalidGitRepositoryError', "(Error|Exception): .*(not a git repository|Command .*git.*(rev-parse|describe).* returned non-zero exit status 128)", 'setuptools-scm was unable to detect version']
  explains: [package-build-failed]
  summary: the script wants a git repository, or history, that the job does not have
  fix: commit the project and submit it from a machine with git, or read the commit from `$SORTIE_GIT_COMMIT`; for setuptools-scm, set `SETUPTOOLS_SCM_PRETEND_VERSION` under `envs`
  examples: ['git.exc.InvalidGitRepositoryError: /tmp/run/src', "subprocess.CalledProcessError: Command '['git', 'rev-parse', 'HEAD']' returned non-zero exit status 128."]
- id: environment-module-unknown
  cause: command-not-found
  match: ['The following module\(s\) are unknown', 'Unable to locate a modulefile for', 'exist but cannot be loaded as requested']
  summary: the site has no such environment module, or it needs another one first
  fix: 'correct the name in `environment: {modules: [...]}` or in the target''s `modules`; `module spider NAME` lists the versions'
  examples: ['Lmod has detected the following error: The following module(s) are unknown: "singularity"']
- id: shell-function-missing
  cause: command-not-found
  match: ['\b(?P<command>module|conda|mamba|micromamba|source): (command )?not found']
  summary: '${command} is not known in this shell, so the job ran without its environment'
  fix: 'name modules and packages under `environment`, or move the line to `setup`; a script that uses `source` needs `#!/bin/bash`'
  examples: ['/var/spool/slurmd/job00023/slurm_script: line 2: module: command not found']
- id: command-missing
  cause: command-not-found
  weak: true
  match:
    - 'command not found: (?P<command>\S+)'
    - '(?P<command>[^\s:]+): [Cc]ommand not found'
    - '(sh|\d|exec): (?P<command>[^\s:]+): not found$'
    - 'execve\(\): (?P<command>[^\s:]+): No such file'
    - '\W(?P<command>[\w./-]+)\W*:? executable file not found in|executable file \W(?P<command>[\w./-]+)\W not found'
    - 'exec: \W+(?P<command>[\w./-]+)\W+: stat .*no such file'
    - "\\benv: \\W?(?P<command>[\\w.-]+)\\W?: No such file or directory|failed to run command \\W(?P<command>[\\w./-]+)\\W: No such file"
    - "'(?P<command>[^']+)' is not recognized as (an internal|the name of)|Command '(?P<command>[^']+)' not found"
    - '(?P<command>[^\s:]+): (bad interpreter: No such file|cannot execute: required file not found|no such file, or no such interpreter)'
    - '(mpirun|prterun) was unable to (find the specified executable|launch the specified application)|execvp error on file (?P<command>\S+)'
    - '\S*/bin/(?P<command>python[\d.]*|Rscript|torchrun): No such file or directory'
    - "No such file or directory: '(?P<command>python3?|git|ffmpeg|ffprobe|nvcc|ninja|gcc|java|sbatch|srun|mpirun|Xvfb|docker|gsutil|Rscript|nvidia-smi|wget|unzip)'"
    - 'ExecutableNotFound|Bad git executable|Failed to find C compiler'
    - '''(?P<command>[^'']+)'' (不是内部或外部命令|n.est pas reconnu en tant que commande)|Der Befehl .(?P<command>[^\"]+). ist entweder falsch geschrieben'
  unless: ['\b(git|nvidia-smi|nvcc|lspci|lsb_release|tput|ldconfig|hostname|free|which|clear|lscpu): (command )?not found']
  summary: 'the command ${command:-that the line names} cannot be found'
  fix: 'check its spelling, and supply it with `environment`, an `image`, or a step in `setup` that puts it on `PATH`'
  examples:
    - 'sortie: torchrun: command not found'
    - 'sortie: ./run.sh: no such file, or no such interpreter as its #! line names'
    - 'slurmstepd-c1: error: execve(): python: No such file or directory'
    - '/bin/sh: 1: python: not found'
    - 'OCI runtime create failed: exec: "python": executable file not found in $PATH: unknown'
- id: program-missing
  cause: command-not-found
  weak: true
  match:
    - '(?i)(error|exception|fatal).*\b(program|executable|command|binary|compiler) [`''"](?P<command>[\w./+-]+)[`''"] (is |was )?(not (found|installed)|in PATH|could not be found)'
    - '(?i)(error|exception|fatal).*[ `''"](?P<command>ffmpeg|ffprobe|nvcc|java|git|gcc|g\+\+|cmake|latex|pandoc|mpirun|mpiexec|pdsh|docker|singularity|xvfb|sox|espeak|tesseract|Rscript)[`''"]? (executable |binary |command )?(is |was )?(not (found|installed)|could not be found)'
    - '(?i)(error|exception|fatal).*((not found|not|found) (in|on) (the |your |system )*\$?(?-i:PATH)\b|(could not|cannot|unable to) (find|locate) (the )?(\S+ )?executable)'
    - 'Cannot run program "(?P<command>[^"]+)".*error=2,'
  summary: the command ${command:-that the line names} cannot be found
  fix: check its spelling, and supply it with `environment`, an `image`, or a step in `setup` that puts it on `PATH`
  examples:
    - 'RuntimeError: `ffmpeg` not found. Please install `ffmpeg` and try again'
    - 'RuntimeError: Program ''sumo'' is not found'
  counterexamples: ['KeyError: ''loss'' not found in the batch']
- id: subprocess-missing
  cause: command-not-found
  weak: true
  match: ["FileNotFoundError: .*No such file or directory: '(?P<command>[^']+)'", 'FileNotFoundError: \[WinError 2\]']
  after: ['in _execute_child']
  summary: 'the script starts ${command:-a program}, which cannot be found'
  fix: 'supply it with `environment`, an `image`, or a step in `setup` that puts it on `PATH`'
  examples: ["  File \"/usr/lib/python3.10/subprocess.py\", line 1863, in _execute_child\nFileNotFoundError: [Errno 2] No such file or directory: 'sumo'"]
- id: probe-missing
  kind: hint
  cause: command-not-found
  match: ['(?P<command>[^\s:]+): (command )?not found']
  explains: [unknown]
  summary: 'the command ${command} cannot be found'
  fix: 'supply it with `environment` or an `image`, or take it out of the script'
  examples: ["run.sh: line 3: nvidia-smi: command not found\nsrun: error: n1: task 0: Exited with exit code 127"]
- id: git-probe
  kind: hint
  cause: file-not-found
  match: ['fatal: [Nn]ot a git repository']
  explains: [unknown]
  summary: the script wants a git repository, which the job does not have
  fix: commit the project and submit it from a machine with git, or read the commit from `$SORTIE_GIT_COMMIT`
  examples: ["fatal: not a git repository (or any of the parent directories): .git\n+ exit 128"]
- id: fuse-denied
  cause: permission-denied
  match: ['failed to open (?P<path>/dev/fuse): (Permission denied|Operation not permitted)', '(?i)(failed to create|not allowed to create|cannot create) (a |new )?user namespace']
  summary: the container engine may not use FUSE or user namespaces on this node
  fix: choose another `engine` for the target, or ask the site to allow them
  examples: ['FATAL:   container creation failed: squashfuse_ll exited: fuse: failed to open /dev/fuse: Permission denied']
- id: hub-refused
  cause: permission-denied
  match: ['GatedRepoError|You are trying to access a gated repo|Cannot access gated repo|is a gated dataset on the Hub|LocalTokenNotFoundError']
  explains: [file-not-found, no-network]
  summary: the Hugging Face Hub gives this model or data set only to an account that has accepted its terms
  fix: accept them on its page, and list `HF_TOKEN` under `secrets`
  examples: ['OSError: You are trying to access a gated repo.']
- id: download-refused
  cause: permission-denied
  weak: true
  match: ['HfHubHTTPError: 40[13] ']
  summary: the Hugging Face Hub refused the request
  fix: list an `HF_TOKEN` that may read that repository, or write to it for an upload, under `secrets`
  examples: ['huggingface_hub.errors.HfHubHTTPError: 403 Forbidden']
- id: download-gone
  cause: file-not-found
  weak: true
  match: ['(HTTPError|\.EntryNotFoundError|RevisionNotFoundError): (HTTP Error )?404']
  summary: the server does not have a file that the job downloads
  fix: correct the name and revision in that address; if the file has moved, update the code that asks for it, or fetch it by hand and list it under `inputs`
  examples: ['urllib.error.HTTPError: HTTP Error 404: Not Found']
- id: read-only
  cause: permission-denied
  weak: true
  match:
    - 'Read-only file system: ''(?P<path>[^'']+)'''
    - '(?i)read-only file system'
    - 'attempt to write a readonly database'
    - 'cannot cache function .*no locator available'
  summary: 'the job writes to ${path:-a place}, which is read-only, as images, environments and inputs are'
  fix: write under `$SORTIE_OUTPUT` or the working folder; packages belong in the file under `environment`
  examples:
    - 'OSError: [Errno 30] Read-only file system: ''/usr/lib/python3.11/site-packages'''
    - 'RuntimeError: cannot cache function ''f'': no locator available for file ''/opt/env/m.py'''
- id: permission-denied
  cause: permission-denied
  weak: true
  match:
    - "(Permission denied|Operation not permitted|Access is denied): b?'(?P<path>[^']+)'"
    - '(?P<path>[^\s:''"‘’]+)[''"’]?[:;] (?i:permission denied)'
    - '(?i)permission denied|: Operation not permitted'
    - 'PermissionError: |\bEACCES\b|NotWritableError|(?i:(error|fatal).* is not writ(e)?able)'
    - '''lib = "(?P<path>[^"]+)"'' is not writable'
  summary: 'the job may not use ${path:-a file that it needs}'
  fix: write under `$SORTIE_OUTPUT` or the working folder, and point caches there under `envs`; a script needs `chmod +x`
  examples:
    - "PermissionError: [Errno 13] Permission denied: '/.cache'"
    - 'bash: ./run.sh: Permission denied'
    - 'permission denied while trying to connect to the Docker daemon socket at unix:///var/run/docker.sock'
- id: mount-source-missing
  cause: file-not-found
  match: ["mount source (?P<path>\\S+) doesn't exist", 'bind source path does not exist: (?P<path>\S+)', 'Error: statfs (?P<path>\S+): no such file']
  summary: '${path} is to be mounted in the container, and does not exist on the host'
  fix: correct its path under `mounts`
  examples: ["FATAL:   container creation failed: while mounting /data/sim: mount source /data/sim doesn't exist"]
- id: file-missing
  cause: file-not-found
  weak: true
  match:
    - "(No such file or directory|cannot find the (path|file) specified): b?['\"](?P<path>[^'\"]+)['\"]"
    - "(can't open file|cannot open (compressed )?file|unable to open file: name =) '(?P<path>[^']+)'.*No such file"
    - '(?P<path>[^\s:''"‘’]+)[''"’]?[:;] (?i:no such file or directory)'
    - 'FileNotFoundError: .*?[ ''"](?P<path>[\w.~-]*/[^\s''",]*[\w/])'
    - '(?i)no such file or directory|FileNotFoundError\b|FileNotFoundException|NotADirectoryError|cannot find the (path|file) specified'
    - "(?i)(error|exception|fatal).*\\b(file|path|directory|folder|dir|checkpoint|dataset|config)\\b.{0,12} ['\"]?(?P<path>[\\w.~:-]*[/.][^\\s'\"]+)['\"]? (does not exist|doesn't exist|(was )?not found)"
    - "(?i)(error|exception|fatal).*\\b(file|path|directory|folder|checkpoint|dataset) (does not exist|doesn't exist|not found)"
    - "Error: '(?P<path>[^']+)' does not exist|does not appear to have a file named|No file or directory found at (?P<path>\\S+)|no file named \\S+.* found in directory"
    - 'Failed to find any matching files for (?P<path>\S+)|Cannot find primary config|Primary config directory not found|SavedModel file does not exist'
    - "\\bNoSuchKey\\b|\\bNoSuchBucket\\b|No URLs matched: (?P<path>\\S+)|No such object: (?P<path>\\S+)|BucketNotFoundException|\\(404\\) when calling the HeadObject"
    - "can't cd to (?P<path>\\S+)|sbatch: error: Unable to open file (?P<path>\\S+)|cannot change working directory|Repo id must be in the form .*: '(?P<path>[./][^']+)'"
    - '(Error|ERROR|Exception): +[''"]?(?P<path>[\w.~-]*/[^\s''"]+)[''"]? (does not exist|doesn''t exist|(was )?not found|is not a (directory|file))'
    - '`\w+` does not exist: \W(?P<path>\S*\w)'
    - 'Can''t load \w+ (for|of) ''(?P<path>[./][^'']+)''|(?P<path>\S+) is not a local folder and is not a valid model identifier'
    - '(Error|ERROR|Exception):.*?[ ''"](?P<path>[\w.~-]*/[^\s''"]*)[''"]? (is not a (valid )?(directory|file|folder|path)|does not exist|doesn''t exist|(could not|cannot) be found)'
    - '(?i)(error|exception|fatal).*\b((could not|couldn''t|cannot|can''t|unable to|failed to) (find|locate) (the |a |any )?(\w+ )?(file|directory|folder|checkpoint|image|dataset)s?\b|no (\w+ )?(files?|checkpoints?|images?) (was |were )?found (in|at|under)\b).*?(?P<path>[\w.~-]*/[^\s''",]*[\w/])'
    - 'errors_impl\.NotFoundError: (?P<path>[\w.~-]*/\S+)$'
    - 'Repo id must (be in the form|use alphanumeric).*: ''(?P<path>[^'']*/[^'']*/[^'']*)''|Incorrect path_or_model_id: ''(?P<path>[^'']+)''|RepositoryNotFoundError|Can''t find ''(?P<path>\w+\.json)'' at '''
  unless:
    - '^\s*(rm|rmdir|du|df): '
    - '\.(bashrc|bash_profile|profile): '
    - '^KeyError'
    - 'https?://\S+ (does not exist|could not be found)'
  summary: '${path:-a file that the job needs} does not exist where the job runs'
  fix: check the path; list data under `inputs`, take an ignored file back with a `!` line in .sortieignore, or add a host's folder to `mounts`
  examples:
    - "FileNotFoundError: [Errno 2] No such file or directory: 'data/train.csv'"
    - "python: can't open file '/proj/trian.py': [Errno 2] No such file or directory"
    - 'tensorflow.python.framework.errors_impl.NotFoundError: data/train.tfrecord; No such file or directory'
    - |
      Error in file(file, "rt") : cannot open the connection
      In addition: Warning message:
      In file(file, "rt") :
        cannot open file 'data/x.csv': No such file or directory
      Execution halted
    - 'AssertionError: /data/coco does not exist'
    - 'AssertionError: data/rain/train is not a valid directory'
    - 'ValueError: Could not find any image in root: data/images.'
- id: file-asserted
  cause: file-not-found
  weak: true
  match: ['^AssertionError']
  just_after: ['assert (os\.path\.|osp\.|[\w.()]+\.)(exists|isfile|isdir|is_file|is_dir)\(']
  summary: a file that the script checks for does not exist where the job runs
  fix: check the path; list data under `inputs`, take an ignored file back with a `!` line in .sortieignore, or add a host's folder to `mounts`
  examples: ["    assert os.path.isfile(image)\nAssertionError"]
  counterexamples: ["    assert not os.path.exists(out)\nAssertionError"]
- id: checkpoint-missing
  kind: hint
  cause: file-not-found
  match: ['(?i)no checkpoint found at ''(?P<path>[^'']+)']
  explains: [unknown]
  summary: '${path} does not exist where the job runs'
  fix: check the path; list data under `inputs`, take an ignored file back with a `!` line in .sortieignore, or add a host's folder to `mounts`
  examples: ["=> no checkpoint found at 'runs/best.pt'\n+ exit 1"]
