# Fixes for errors whose cause is known, where the message tells which package or version is needed. The first that fits is given.

- id: needs-numpy-1
  kind: advice
  cause: python-version-conflict
  match:
    - 'compiled using NumPy 1\.x|_ARRAY_API not found|numpy\.dtype size changed.*Expected 96|Numpy is not available|Could not infer dtype of numpy|Unable to avoid copy while|removed in the NumPy 2|numpy\.core\.\w+ failed to import'
    - 'module ''numpy'' has no attribute ''(bool8|product|(float|complex|string|unicode)_)'''
  fix: pin `numpy<2` in the file under `environment`, or upgrade the package that was made for NumPy 1
  examples: ['RuntimeError: Numpy is not available']
- id: needs-numpy-aliases
  kind: advice
  cause: python-version-conflict
  match: ['module ''numpy'' has no attribute ''(?P<name>float|int|bool|object|str|complex)''']
  fix: write `${name}` in place of `np.${name}`, or pin `numpy<1.24` in the file under `environment`
  examples: ["AttributeError: module 'numpy' has no attribute 'int'."]
- id: needs-python-3-11
  kind: advice
  cause: python-version-conflict
  match: ['No module named ''(distutils|imp)[.'']|has no attribute ''ImpImporter''']
  fix: 'Python 3.12 removed that; set `environment: {python: "3.11"}`, or upgrade the package that uses it'
  examples: ["ModuleNotFoundError: No module named 'imp'"]
- id: needs-python-3-10
  kind: advice
  cause: python-version-conflict
  match: ['mutable default <class|''type'' object is not subscriptable|unsupported operand type\(s\) for \||has no attribute ''getargspec''']
  fix: 'set `environment: {python: "3.10"}`, which accepts that code'
  examples: ["TypeError: 'type' object is not subscriptable"]
- id: needs-python-3-9
  kind: advice
  cause: python-version-conflict
  match: ['module ''collections'' has no attribute|from ''collections'' ']
  fix: 'import it from collections.abc, upgrade the package that uses it, or set `environment: {python: "3.9"}`'
  examples: ["AttributeError: module 'collections' has no attribute 'Mapping'"]
- id: needs-another-python
  kind: advice
  cause: python-version-conflict
  match: ['(module|from) ''(typing|importlib|inspect|pkgutil|distutils)[.'']|/lib(64)?/python[\d.]+/\w+(/__init__)?\.py\)|future feature']
  fix: 'that name is Python''s own; set `environment: {python: ...}` to the version that the code was written for'
  examples: ["ImportError: cannot import name 'Self' from 'typing' (/usr/lib/python3.10/typing.py)"]
- id: needs-old-hub
  kind: advice
  cause: python-version-conflict
  match: ['''cached_download''']
  fix: upgrade ${raised_in:-the package that imports it}, or pin `huggingface_hub<0.26` in the file under `environment`
  examples: ["ImportError: cannot import name 'cached_download' from 'huggingface_hub'"]
- id: needs-old-protobuf
  kind: advice
  cause: python-version-conflict
  match: ['Descriptors can ?not']
  fix: pin `protobuf<3.21` in the file under `environment`, or upgrade the package that holds the _pb2.py file
  examples: ['TypeError: Descriptors cannot be created directly.']
- id: needs-keras-2
  kind: advice
  cause: python-version-conflict
  match: ['Keras 3|Keras is Keras|named ''keras\.(engine|src\.engine)']
  fix: add tf-keras in the file under `environment` and set `TF_USE_LEGACY_KERAS` to 1 under `envs`, or pin `tensorflow<2.16`
  examples: ['ValueError: Keras 3 is not yet supported here.']
- id: needs-old-datasets
  kind: advice
  cause: python-version-conflict
  match: ['Dataset scripts are no longer supported']
  fix: pin `datasets<4` in the file under `environment`, or load a Parquet copy of the data set
  examples: ['RuntimeError: Dataset scripts are no longer supported, but found poems.py']
- id: needs-new-datasets
  kind: advice
  cause: python-version-conflict
  match: ['can only be an entire path component|Feature type ''\w+'' not found']
  fix: upgrade datasets in the file under `environment`
  examples: ["ValueError: Feature type 'List' not found."]
- id: needs-new-transformers
  kind: advice
  cause: python-version-conflict
  match: ['does not recognize this architecture|untagged enum \w+Wrapper|`rope_scaling` must be|name ''\w+(For[A-Z]\w+|Processor)'' from ''transformers''']
  fix: the model is newer than the installed transformers; upgrade that in the file under `environment`, to the version that the model's page names
  examples: ["ImportError: cannot import name 'OwlForCausalLM' from 'transformers'"]
- id: argument-renamed
  kind: advice
  cause: python-version-conflict
  match: ['keyword argument ''evaluation_strategy''']
  fix: write `eval_strategy`, which is its name now, or pin `transformers<4.46` in the file under `environment`
  examples: ["TypeError: TrainingArguments.__init__() got an unexpected keyword argument 'evaluation_strategy'"]
- id: torch-family-apart
  kind: advice
  cause: python-version-conflict
  match: ['operator torchvision::|load custom C\+\+ ops|module ''torchvision'' has no attribute ''extension|libtorchaudio\S*: undefined symbol|compiled with different CUDA']
  fix: pin torch, torchvision and torchaudio of one release and one CUDA version in the file under `environment`
  examples: ['RuntimeError: operator torchvision::nms does not exist']
- id: cuda-libraries-mixed
  kind: advice
  cause: python-version-conflict
  match: ['(undefined symbol: |symbol )_*(nvJitLink|cudnn|cublas|nccl|cuda[A-Z])|version lib(cu|nv)\w+\.so']
  fix: two versions of a CUDA library are mixed; keep other CUDA versions out of `modules` and `LD_LIBRARY_PATH`, and reinstall the framework with its own nvidia-* packages
  examples: ['ImportError: /env/libcusparse.so.12: undefined symbol: __nvJitLinkCreate_12_4']
- id: built-for-another-torch
  kind: advice
  cause: python-version-conflict
  match: ['(-packages/(?P<extension>\w+)\S*: )?undefined symbol: _ZNK?(2at|3c10|5torch)', '(?P<extension>flash_attn)\S*: undefined symbol']
  fix: '${extension:-that extension} was built for another torch; install its wheel for this torch and CUDA, or rebuild it with `pip install --no-build-isolation --no-cache-dir` once torch is installed'
  examples: ['ImportError: /env/site-packages/scan_cuda.so: undefined symbol: _ZN3c104cuda4syncEv']
- id: r-packages-apart
  kind: advice
  cause: python-version-conflict
  match: ['namespace\W|not provided by package|defunct|by an R version|(built|installed) before R']
  fix: update the R packages that the message names together, reinstalling from source those that link to them, or pin older ones in renv.lock; for a defunct function, call the one that replaces it
  examples: ["Error: 'count_cells' is defunct."]
- id: removed-in-a-release
  kind: advice
  cause: python-version-conflict
  match: ['(was|has been|have been) (removed|renamed) in (?P<release>(\w+ )?v?\d+\.[\d.]*\d)']
  fix: pin a version before ${release} in the file under `environment`, or update ${raised_in:-the code} to use what replaces that name
  examples: ['AttributeError: jax.tree_leaves was removed in JAX v0.6.0']
- id: message-names-the-version
  kind: advice
  cause: python-version-conflict
  match: ['Error: .*(\b(requires?|required|needs?)\b.*(\d\.\d|latest version)|\b(up|down)grade )']
  unless: ['(?i)\bpython\b']
  fix: pin the version that the message asks for in the file under `environment`
  examples: ['ImportError: this trainer requires accelerate>=0.26.0']
- id: async-is-a-keyword
  kind: advice
  cause: python-version-conflict
  match: ['^SyntaxError: ']
  just_after: ['\basync ?=']
  fix: '`async` is a keyword since Python 3.7; upgrade that package, or write `non_blocking` in its place'
  examples: ["  File \"/env/site-packages/sim/core.py\", line 3\n    x.cuda(async=True)\nSyntaxError: invalid syntax"]

- id: flash-attention-missing
  kind: advice
  cause: python-module-missing
  match: ['(?i)flash.?att']
  fix: run `pip install flash-attn --no-build-isolation` in `setup`, since it needs torch to build, or choose the `sdpa` attention in the model's settings
  examples: ["ModuleNotFoundError: No module named 'flash_attn'"]
- id: setuptools-missing
  kind: advice
  cause: python-module-missing
  match: ['named ''pkg_resources''']
  fix: add `setuptools<81` in the file under `environment`
  examples: ["ModuleNotFoundError: No module named 'pkg_resources'"]
- id: extension-not-built
  kind: advice
  cause: python-module-missing
  match: ['named ''([\w.]+\._(C|ext)|\w+_(cuda|C))''']
  fix: that is a package's compiled part; build the package with `pip install --no-build-isolation` and a CUDA toolkit loaded, and do not run from inside its source folder
  examples: ["ModuleNotFoundError: No module named 'fused_norm_cuda'"]
- id: submodule-missing
  kind: advice
  cause: python-module-missing
  match: ['named ''(?P<top>\w+)\.[\w.]+''']
  unless: ['named ''(google|ruamel|azure|mpl_toolkits)\.'] # Several packages share each of these names.
  fix: Python finds a ${top} that lacks this part; install the version that the code was written for, and rename any file or folder called ${top} that hides it
  examples: ["ModuleNotFoundError: No module named 'sampler.engine'"]
  counterexamples: ["ModuleNotFoundError: No module named 'google.cloud'"]

- id: opencv-needs-graphics
  kind: advice
  cause: shared-library-missing
  match: ['lib(GL|gthread-2\.0|glib-2\.0)\.so']
  after: ['\bcv2\b']
  fix: put opencv-python-headless in place of opencv-python in the file under `environment`, or install libgl1 and libglib2.0-0 in the `image`
  examples: ["    import cv2\nImportError: libGL.so.1: cannot open shared object file: No such file or directory"]
- id: built-for-another-cuda
  kind: advice
  cause: shared-library-missing
  match: ['(?P<library>lib(cudart|cublas\w*|cusparse\w*|cusolver|cufft|curand|cudnn\w*|nvrtc|cupti)\.so\.\d[\d.]*\d?)']
  fix: 'a package was built for the CUDA that has ${library}; install its build for the CUDA of your framework, or load that version in `environment: {modules: [...]}`'
  examples: ['ImportError: libcudart.so.11.0: cannot open shared object file: No such file or directory']
- id: python-library-missing
  kind: advice
  cause: shared-library-missing
  match: ['libpython\d']
  fix: 'add the environment''s lib folder to `LD_LIBRARY_PATH` in `setup` (`$CONDA_PREFIX/lib` with conda), or load the Python that it was made with in `environment: {modules: [...]}`'
  examples: ['ImportError: libpython3.8.so.1.0: cannot open shared object file: No such file or directory']
- id: build-needs-torch
  kind: advice
  cause: package-build-failed
  match: ['(?i)flash.?attn|\b(apex|xformers|pytorch3d|detectron2|mamba.ssm|transformer.engine)']
  fix: install its wheel for this torch, CUDA and Python, or build it in `setup` with `pip install --no-build-isolation`, once torch is installed and a CUDA toolkit of the same version is loaded
  examples: ['ERROR: Failed building wheel for flash-attn']

- id: hub-name-unknown
  kind: advice
  cause: file-not-found
  match: ['RepositoryNotFoundError|is not a valid model identifier|exist on the Hub']
  fix: correct the name or path of the model or data set; for a private one, list `HF_TOKEN` under `secrets`
  examples: ['OSError: lab/nett is not a local folder and is not a valid model identifier']
- id: model-incomplete
  kind: advice
  cause: file-not-found
  match: ['does not appear to have a file named|no file named \S+.* found in directory|Can''t find ''\w+\.json''']
  fix: name the folder that holds that file, and download the model again if it is incomplete; an adapter or a single-file checkpoint needs its own loader
  examples: ['OSError: runs/a does not appear to have a file named config.json.']
- id: script-missing
  kind: advice
  cause: file-not-found
  match: ['can''t open file ''[^'']+\.py''']
  fix: correct the script's path in `run`, which starts in the project's top folder; if it is in a submodule, fetch that with `git submodule update --init --recursive`
  examples: ["python: can't open file 'tools/train.py': [Errno 2] No such file or directory"]
- id: local-rank-flag
  kind: advice
  cause: bad-arguments
  match: ['(unrecognized arguments|HfArgumentParser):.*--local[-_]rank']
  fix: start it with `torchrun` and read `LOCAL_RANK` from the environment, or let the script accept both `--local-rank` and `--local_rank`
  examples: ['train.py: error: unrecognized arguments: --local-rank=0']
- id: choice-unknown
  kind: advice
  cause: bad-arguments
  match: ['invalid choice: ''(?P<choice>[^'']+)''|No such command ''(?P<choice>[^'']+)''']
  fix: use one of the choices that the program lists; if ${choice} comes from its documentation, install the version that this describes
  examples: ["tune: error: argument command: invalid choice: 'merge' (choose from 'fit')"]
- id: override-unknown
  kind: advice
  cause: bad-arguments
  match: ['Could not override ''(?P<key>[^'']+)''']
  fix: correct the name ${key}, or write `+${key}=...` to add a key that the configuration does not have
  examples: ["Could not override 'optim.decay'."]
- id: flag-of-another-version
  kind: advice
  cause: bad-arguments
  match: ['unrecognized arguments: |are not used by the HfArgumentParser|No such option']
  fix: correct or remove ${flag:-that option}; if the command comes from the program's documentation, install the version that this describes
  examples: ['train.py: error: unrecognized arguments: --warmup']
- id: launcher-only-reports
  kind: advice
  cause: unknown
  match: ['ChildFailedError|CalledProcessError|failed \(exitcode: 1\)']
  fix: this only says that a child process failed; its own error is further up or in its own log, and running its command alone, with one process, shows it
  examples: ["subprocess.CalledProcessError: Command '['python', 'train.py']' returned non-zero exit status 1."]
