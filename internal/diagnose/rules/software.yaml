# Packages, libraries and environments.

- id: conda-not-initialised
  cause: conda-broken
  match:
    - "shell has not been properly configured to use '(conda|mamba)|Run '(conda|mamba) init' before"
    - "'(micro)?mamba' is running as a subprocess|libmamba Shell not initialized|invalid choice: '(\\.\\.)?activate"
    - '(: |^)activate: No such file or directory|conda\.sh: No such file or directory'
  explains: [python-module-missing]
  summary: conda could not activate the environment in this shell, so the job ran without it
  fix: 'use `environment: {conda: environment.yml}`, or put `conda activate NAME` in `setup`, where sortie makes it work'
  examples: ["CondaError: Run 'conda init' before 'conda activate'\nModuleNotFoundError: No module named 'torch'"]
- id: conda-environment-missing
  cause: conda-broken
  match: ['EnvironmentNameNotFound|EnvironmentLocationNotFound|Could not find conda environment|Not a conda environment|Cannot activate, prefix does not exist|DirectoryNotACondaEnvironmentError']
  explains: [python-module-missing]
  summary: the conda environment does not exist on this machine
  fix: 'have sortie build it, with `environment: {conda: environment.yml}`'
  examples: ['EnvironmentNameNotFound: Could not find conda environment: rl']
- id: conda-damaged
  cause: conda-broken
  match:
    - "No module named '?(conda|conda_\\w+|libmambapy|mamba)(\\.[\\w.]+)?'?$"
    - 'CondaVerificationError|CorruptedEnvironmentError|CondaUpgradeError|NoBaseEnvironmentError|InvalidArchiveError|CondaToSNonInteractiveError'
    - 'An unexpected error has occurred\. Conda has prepared|>> ERROR REPORT <<|non-default solver backend \(libmamba\)'
    - 'bin/(conda|mamba): \S+ bad interpreter'
    - "cannot import name .* from '(conda|libmambapy)\\b"
    - '^Conda\w*Error: (?:Cannot link|prefix already|Malformed|The target prefix)'
    - 'Non-conda folder exists at prefix'
  summary: conda's own installation or its cache is damaged
  fix: 'repair or reinstall it (`conda clean --all` for the cache), or do without it: `environment: {requirements: ...}` or an `image`'
  examples: ["ModuleNotFoundError: No module named 'conda'", 'CondaVerificationError: The package for pytorch appears to be corrupted.']
- id: conda-crashed
  cause: conda-broken
  match: ['^(ModuleNotFound|Import|Attribute|Key|Type|Syntax)Error: ']
  after: ['File "[^"]*bin/(conda|mamba)", line']
  summary: conda itself crashes as it starts
  fix: 'reinstall it, and keep `PYTHONPATH` away from it; or do without it: `environment: {requirements: ...}` or an `image`'
  examples: ["  File \"/opt/conda/bin/conda\", line 12, in <module>\nModuleNotFoundError: No module named 'ruamel'"]
- id: conda-unsolvable
  cause: conda-broken
  match: ['PackagesNotFoundError|ResolvePackageNotFound|UnsatisfiableError|Could not solve for environment specs|Encountered problems while solving']
  summary: conda finds no set of packages that fits the environment's file
  fix: 'loosen the pins in the file under `environment: {conda: ...}`; `conda env export --from-history` writes one that works on other systems'
  examples: ['ResolvePackageNotFound:']
- id: glibc-too-old
  cause: glibc-too-old
  match:
    - "version .?(?P<version>(GLIBC|GLIBCXX|CXXABI|GCC|GOMP|GFORTRAN)_[\\d.]+).? not found"
    - '(?P<version>GLIBC(XX)?_[\d.]+).? not (found|defined)'
    - 'requires (?i:glibc) ?>=? ?(?P<version>[\d.]+)|nothing provides __glibc|FATAL: kernel too old'
  summary: 'the program needs ${version:-a newer system}, and the C or C++ library on the node is older'
  fix: 'run it in an `image`, or install a build for older systems; for GLIBCXX, a newer compiler in `environment: {modules: [...]}` is enough'
  examples: ["ImportError: /lib64/libstdc++.so.6: version `GLIBCXX_3.4.29' not found (required by /env/x.so)"]
- id: library-missing
  cause: shared-library-missing
  match:
    - '(?P<library>[\w.+-]+): cannot open shared object file'
    - 'cannot open shared object file'
    - 'Error loading shared library (?P<library>[\w.+-]+)|Library not loaded: (?P<library>\S+)|DLL load failed'
    - '(?i)(could not|cannot|unable to|failed to) (load|find|locate|open|dlopen) (the )?(shared |dynamic )?(library )?[''"]?(?P<library>lib[\w+-]+\.so[\d.]*)'
    - '(?P<library>lib[\w+-]+\.so[\w.*\[\]-]*) (=> not found|not found in)'
    - 'Unable to load any of \{(?P<library>[\w.]+)|sndfile library not found|cannot load MPI library|libdevice not found at'
    - '(?P<library>lib[\w+-]+\.so[\d.]*) (is |was )?not found|shared library not found|Missing path to your environment variable'
    - 'dlopen\((?P<library>[^,]+), \w+\): (image not found|tried: .*no such file)'
    - '(?i)(error|exception).*((could not|cannot|unable to|failed to) (find|load|locate) (the )?(\w+ )?(shared|dynamic|native) librar|Could not find module ''\S+\.dll)'
  unless: ['Error while loading conda entry point', 'TensorDispatcher: dlopen failed', 'DLL load failed.*specified procedure']
  summary: 'the library ${library:-that the line names} cannot be found'
  fix: 'load it in `environment: {modules: [...]}`, add its folder to `LD_LIBRARY_PATH` under `envs`, or use an `image` that has it; libcuda.so.1 is only on nodes with a GPU'
  examples:
    - 'python: error while loading shared libraries: libpython3.9.so.1.0: cannot open shared object file: No such file or directory'
    - 'Could not load library libcudnn_cnn_infer.so.8. Error: it is absent'
    - 'ImportError: libGL.so.1: cannot open shared object file: No such file or directory'
    - 'OSError: dlopen(sim/libsim.so, 6): image not found'
- id: ffmpeg-libraries-missing
  cause: shared-library-missing
  match: ['Could not load libtorchcodec', 'libav(util|codec|format|device|filter)\.so[\d.]*: cannot open shared']
  explains: [shared-library-missing]
  summary: FFmpeg's libraries are missing, or do not fit the video decoder
  fix: add ffmpeg to the conda file under `environment`, or to the `image`, and pin the torchcodec that was released for this torch
  examples: ['RuntimeError: Could not load libtorchcodec. Likely causes:']
- id: quantiser-lacks-cuda
  cause: shared-library-missing
  match: ['CUDA Setup failed despite GPU being available']
  summary: bitsandbytes cannot load its library for this CUDA version
  fix: upgrade bitsandbytes in the file under `environment`, or put the folder of the framework's libcudart.so in `LD_LIBRARY_PATH` under `envs`
  examples: ["RuntimeError:\n        CUDA Setup failed despite GPU being available."]
- id: r-torch-incomplete
  cause: shared-library-missing
  match: ['Lantern is not loaded|Torch failed to start, restart your R session|lantern\.(so|dll|dylib) - ']
  summary: R's torch package cannot load the native libraries that it downloads after it is installed
  fix: run `Rscript -e 'torch::install_torch()'` under `download` or `setup`, with a CUDA version loaded that this torch supports
  examples: ['Error in cpp_torch_float32() : Lantern is not loaded. Please use `install_torch()` to install additional dependencies.']
- id: gpu-libraries-skipped
  kind: hint
  cause: shared-library-missing
  match: ['Cannot dlopen some GPU libraries']
  explains: [gpu-not-visible]
  summary: TensorFlow left the GPU unused because CUDA or cuDNN libraries are missing
  fix: 'install `tensorflow[and-cuda]`, or load the versions that it needs in `environment: {modules: [...]}`'
  examples: ["W gpu_device.cc:1850] Cannot dlopen some GPU libraries.\nRuntimeError: No GPU found"]
- id: binary-mismatch
  cause: python-version-conflict
  match:
    - 'undefined symbol: \w+|symbol \S+,? version \S+ not defined in file|Symbol not found: '
    - 'size changed, may indicate binary incompatibility|compiled (using NumPy 1\.x cannot|against (API|ABI) version)|_ARRAY_API not found|numpy\.core\.\w+ failed to import|RuntimeError: Numpy is not available'
    - "operator torchvision::\\w+ does not exist|Couldn't load custom C\\+\\+ ops|compiled with different CUDA (major )?versions"
    - 'Descriptors can ?not (not )?be created directly|Detected (incompatible|mismatched) Protobuf Gencode'
    - 'Python version mismatch|module was compiled for Python|ImportError: bad magic number|Module use of python\d+\.dll conflicts'
    - "No module named '(numpy\\._core|numpy\\.core\\._multiarray_umath)"
    - 'DLL load failed.*specified procedure could not be found|Cannot find DGL C\+\+ \w+ library|xFormers wasn''t buil[dt] with CUDA support'
    - 'function ''\w+'' not provided by package ''\w+''|(PJRT|plugin) .*version .*(mismatch|is not compatible)|Mismatched PJRT plugin'
    - '''_OpNamespace'' ''\w+'' object has no attribute|partially initialized module ''torchvision'' has no attribute ''extension'''
  summary: a compiled package was built for another version of Python or of a package that it uses
  fix: pin versions that belong together in the file under `environment`, so that all are installed at once
  examples:
    - 'ValueError: numpy.dtype size changed, may indicate binary incompatibility. Expected 96 from C header, got 88 from PyObject'
    - 'TypeError: Descriptors cannot not be created directly.'
    - 'RuntimeError: operator torchvision::nms does not exist'
- id: versions-conflict
  cause: python-version-conflict
  match:
    - 'ResolutionImpossible|have conflicting dependencies|No solution found when resolving|version solving failed|VersionConflict: '
    - 'requires a different Python|ERROR: .*[Rr]equires[- ]Python|is not a supported wheel on this platform|Python version \S+ is not supported by the project'
    - 'Could not find a version that satisfies the requirement \S*[=<>~]\S* .*\(from versions: \d'
    - 'is required for a normal functioning of this module, but found'
    - '(Error|Exception): .*\b(requires?|needs?) .{0,60}(>=|==|version|at least) ?v?\d+\.\d.*\b(but|found|installed|you have|got)\b'
    - '(Import|Runtime)Error: .*\b(requires|needs) .?[\w-]+ ?(>=? ?\d|(version )?.?[\d.]+.? or (newer|higher|later|greater|above))'
    - '(Error|Exception): .*(\bversion \S+ is (newer than and )?(incompatible|not compatible|too old)|is version \S+, but (this version|version)|currently installed version of \w+ is|requires? the latest version of|your version of \w+ is out of date|upgrade torch to at least)'
    - "namespace .\\S+ [\\d.]+ is (already loaded|being loaded), but [>=]+ [\\d.]+ is required|was (built|installed) (before R|by an R version with different)"
    - 'Version mismatch: The cluster was started with'
    - 'Error: .*\b(needs|requires?|only supports) (Python|NumPy|TensorFlow|PyTorch|torch|JAX|Keras|OpenSSL|transformers|pandas|scipy) (version )?[>=<v ]*\d+\.\d'
    - 'Error: .*\bPython [\d.]+\+? (or (later|newer|higher|above) )?is (required|not supported|no longer supported)'
    - 'is used but incompatible|unsupported pickle protocol: |R version [\d.]+ or (later|newer|higher) is required|requires R >= '
    - 'object \S+ is not exported by .namespace:|'' is not an exported object from .namespace:'
    - '(?i)(error|exception)\b.*\b(please|try to|you need to|you must) (upgrade|downgrade) (to |your )?[`\w]'
    - '^Your currently installed version of \w+ is'
    - 'but Transformers does not recognize this architecture|data did not match any variant of untagged enum \w+Wrapper|`rope_scaling` must be a dictionary with'
    - 'is already used by a Transformers config|Keras 3.*(not yet supported|only supports|is not supported)|mutable default <class .* is not allowed: use default_factory'
    - '(Error|Exception): .*\b(was|has been|have been) (removed|renamed) in (version |[A-Za-z]+ )?v?\d+\.\d'
    - 'Error.*\bwas deprecated in \w+ [\d.]+ and is now defunct|Error.*'' is defunct|^! .* was deprecated in \w+ [\d.]+ and is now defunct'
    - '(Error|Exception): .*\b(requires?|only (supports?|works with)|must be|is only available (in|with|for)) .{0,30}\b(?i:torch|pytorch|transformers|vllm|deepspeed|peft|triton|flash.?attn|jax|numpy)\W{0,3}(version )?[<>=]+ ?v?\d'
    - 'Invalid pattern: ''\*\*'' can only be an entire path component|Dataset scripts are no longer supported|Feature type ''\w+'' not found|Unable to avoid copy while creating an array|Could not infer dtype of numpy\.'
  summary: the versions of some packages, or of Python, do not fit together
  fix: 'change the pins in the file under `environment`, or choose another `environment: {python: ...}`'
  examples:
    - 'ERROR: Cannot install a==1 and b==2 because these package versions have conflicting dependencies.'
    - "ERROR: Package 'sim' requires a different Python: 3.8.10 not in '>=3.10'"
    - 'ImportError: tokenizers>=0.19,<0.20 is required for a normal functioning of this module, but found tokenizers==0.13.3.'
    - 'RuntimeError: jaxlib is version 0.4.1, but this version of jax requires version >= 0.4.19.'
    - 'ImportError: Numba needs NumPy 1.21 or less'
    - "Error: package or namespace load failed for 'plots':\n object 'is_present' is not exported by 'namespace:lifecycle'\nExecution halted"
- id: name-moved
  cause: python-version-conflict
  match:
    - "cannot import name '(?P<name>\\w+)' from '(?P<owner>[\\w.]+)' \\(.*((site|dist)-packages|/lib(64)?/python\\d)"
    - "module '(?P<owner>tensorflow|jax|jaxlib|flax|optax|orbax|triton|torchaudio|pyarrow|ml_collections|keras|collections|distutils|pkgutil|inspect|PIL|scipy|ml_dtypes|lib|importlib|typing|transformers|diffusers|peft|trl|accelerate|huggingface_hub|vllm|bitsandbytes|pydantic|mujoco|torch\\.(utils\\._pytree|library|compiler|amp|_dynamo|_inductor)|cv2\\.dnn)(\\.[\\w.]+)?' has no attribute '(?P<name>\\w+)'"
    - "module '(?P<owner>torch)' has no attribute '(?P<name>compiler?|_[a-z]\\w*|float8\\w+|uint\\d\\d|xpu|get_default_device)'"
    - '''(?P<owner>(Dynamic|Static|Hybrid)Cache|AcceleratorState|\w*TrainingArguments|(jaxlib\.[\w.]+\.)?(ArrayImpl|Device)|FreeTypeFont|FigureCanvas\w+)'' object has no attribute ''(?P<name>\w+)'''
    - '''(?P<owner>DataFrame|Series|cs[rc]_matrix)'' object has no attribute ''(?P<name>append|iteritems|ix|as_matrix|A)'''
    - 'AttributeError: `(?P<name>[\w.]+)` was removed in'
    - "No module named '(?P<name>torch\\._six|distutils|imp|tensorflow\\.contrib|torchvision\\.transforms\\.functional_tensor|keras\\.engine|pytorch_lightning\\.metrics|jax\\.linear_util)[.']"
    - "TypeError: (?P<name>'type' object is not subscriptable|unsupported operand type\\(s\\) for \\|: '(type|types\\.GenericAlias)' and)"
    - 'future feature (?P<name>annotations) is not defined'
    - 'module ''(?P<owner>numpy)'' has no attribute ''(?P<name>float|int|bool8?|object|str|long|complex|unicode|typeDict|asscalar|dtypes|exceptions|product|warnings|_\w+|\w+_)'''
    - 'No module named ''(?P<name>(?P<owner>torch|torchvision|tensorflow|keras|transformers|diffusers|jax|jaxlib|flax|orbax|numpy|scipy|sklearn|pandas|huggingface_hub|pytorch_lightning|lightning|accelerate|deepspeed|vllm|sglang|trl|peft|triton|timm|pydantic|anndata|gymnasium)\.[\w.]+)''$'
    - 'TypeError: (?P<owner>Accelerator|\w*TrainingArguments|(SFT|DPO|PPO|GRPO|Seq2Seq)(Trainer|Config)|LoraConfig|Trainer|EngineArgs|AsyncEngineArgs|SamplingParams|ReduceLROnPlateau|OneHotEncoder)\.__init__\(\) got an unexpected keyword argument ''(?P<name>\w+)'''
    - 'cannot import name ''(?P<name>\w+)'' from ''(?P<owner>(torch|torchvision|tensorflow|keras|transformers|diffusers|jax|numpy|scipy|sklearn|pandas|huggingface_hub|peft|trl|accelerate|vllm|deepspeed|flax)(\.[\w.]+)?)''( \(unknown location\))?$'
    - 'Can''t get attribute ''(?P<name>\w+)'' on <module ''(?P<owner>[\w.]+)'' from ''.*(site|dist)-packages'
  summary: '${raised_in:-the code} uses ${name}, which the installed version of ${owner:-Python or of a package} does not have'
  fix: pin the version that ${raised_in:-the code} was written for in the file under `environment`, which is older if ${name} was removed and newer if it is recent; or update ${raised_in:-the code} itself
  examples:
    - "ImportError: cannot import name 'cached_download' from 'huggingface_hub' (/env/lib/python3.10/site-packages/huggingface_hub/__init__.py)"
    - "AttributeError: module 'numpy' has no attribute 'float'."
    - 'ModuleNotFoundError: No module named ''torch.distributed.device_mesh'''
    - 'ImportError: cannot import name ''_T_co'' from ''torch.utils.data.dataloader'''
    - 'AttributeError: Can''t get attribute ''new_block'' on <module ''pandas.core.internals.blocks'' from ''/env/site-packages/pandas/core/internals/blocks.py''>'
  counterexamples:
    - 'ImportError: cannot import name ''Net'' from ''model'' (/proj/model.py)'
    - 'AttributeError: Can''t get attribute ''Net'' on <module ''__main__'' from ''/proj/eval.py''>'
- id: packages-disagree
  cause: python-version-conflict
  match:
    - 'AttributeError: module ''(?P<owner>[\w.]+)'' has no attribute ''(?P<name>\w+)'''
    - 'ImportError: cannot import name ''?(?P<name>\w+)(''? from ''(?P<owner>[\w.]+))?'
  unless: ['partially initialized|module ''__\w+__''', '\(.*\.py\)$'] # An installed file would have matched above.
  just_after: ['(site|dist)-packages[/\\][^"]+", line \d+, in ']
  not_after: ['bin/(conda|mamba)"|in (find_class|_?load|import_from_\w+)$']
  summary: ${raised_in:-an installed package} uses ${name}, which the installed version of ${owner:-another package} does not have
  fix: pin versions that belong together in the file under `environment`, so that all are installed at once
  examples: ["  File \"/env/site-packages/sim/ops.py\", line 3, in <module>\n    torch.fx.wrap(f)\nAttributeError: module 'torch' has no attribute 'fx'"]
  counterexamples: ["  File \"/proj/train.py\", line 3, in <module>\n    torch.tensr(1)\nAttributeError: module 'torch' has no attribute 'tensr'"]
- id: syntax-too-new
  cause: python-version-conflict
  match: ['^SyntaxError: ']
  after: ['(site|dist)-packages/[^"]+", line \d+$']
  summary: an installed package was written for another version of Python
  fix: 'choose a newer `environment: {python: ...}`, or pin an older version of the package'
  examples: ["  File \"/env/lib/python3.6/site-packages/sim/core.py\", line 3\nSyntaxError: invalid syntax"]
- id: build-tool-missing
  cause: package-build-failed
  match:
    - 'fatal error: (?P<what>\S+\.(h|hpp|cuh)): No such file|fatal error: .(?P<what>\S+\.h). file not found'
    - "error: command '(?P<what>[^']+)' failed: No such file|unable to execute '(?P<what>[^']+)': No such file"
    - "(?P<what>CUDA_HOME) (environment variable is not set|does not exist)|can't find (?P<what>Rust compiler)|(?P<what>Microsoft Visual C\\+\\+) \\S+ (or greater )?is required"
    - '(?P<what>CMake) must be installed|(?P<what>Ninja) is required to load|(?P<what>pg_config) executable not found'
  explains: [package-build-failed]
  summary: 'a package must be compiled, and that needs ${what}, which is not there'
  fix: 'choose a version that has a wheel, load the tools in `environment: {modules: [...]}`, or use an `image` that has them'
  examples: ['  core.c:19:20: fatal error: Python.h: No such file or directory', 'OSError: CUDA_HOME environment variable is not set.']
- id: build-failed
  cause: package-build-failed
  match:
    - "Failed (building wheel for|to (download and )?build) `?(?P<package>[\\w.-]+)"
    - "(Could not build wheels for|Building (wheel|editable) for) (?P<package>[\\w.-]+)(,| which| \\(.*(did not run successfully|'error'|\\.\\.\\. error))"
    - 'Running setup\.py (install|bdist_wheel|develop) for (?P<package>[\w.-]+).*error'
    - '(metadata-generation-failed|legacy-install-failure|egg_info"? (did not run successfully|failed with error)|did not run successfully\.|Command errored out with exit status)'
    - "error: (can't copy '|command '[^']+' failed with exit|could not compile )"
    - "Error compiling objects for extension|Configuring incomplete, errors occurred"
    - "ERROR: (compilation|configuration|lazy loading) failed for package .(?P<package>[\\w.]+)"
    - "installation of package .(?P<package>[\\w.]+). had non-zero exit status|(Error installing|install of) package .(?P<package>[\\w.]+)"
    - 'CondaEnvException: Pip failed'
    - '(CompileError|LinkError|DistutilsExecError): |Unable to locate package (?P<package>\S+)|PackageBuildError|ChefBuildError'
    - 'Build backend failed to|The build backend returned an error|Failed to prepare distributions|failed-wheel-build-for-install'
    - '\d+ errors? detected in the compilation of|unsupported GNU version'
  unless: ['Failed to build (the )?(image|container)', '(?i)failed to build (an?|the|model|graph|engine)\b']
  explains: [r-package-missing]
  summary: '${package:-a package} could not be built from its source'
  fix: 'choose a version that has a wheel for this Python, or supply the compiler and headers with `environment: {modules: [...]}` or an `image`'
  examples:
    - '  ERROR: Failed building wheel for box2d-py'
    - "ERROR: compilation failed for package 'sf'"
    - |
      × Getting requirements to build wheel did not run successfully.
            ModuleNotFoundError: No module named 'torch'
    - '  Caused by: Build backend failed to build wheel through `build_wheel()` with exit status: 1'
    - '3 errors detected in the compilation of "ops/scan.cu".'
- id: extension-failed
  cause: package-build-failed
  match:
    - 'Error building extension ''(?P<package>\w+)|Unable to JIT load the (?P<package>\w+) op|ninja: build stopped'
    - 'Command ''\[''(\S*[/\\])?(ninja|gcc|g\+\+|cc|c\+\+|[\w-]+-(gcc|cc|c\+\+)|clang(\+\+)?|nvcc|cmake|make)''.* returned non-zero exit status'
    - 'cl\.exe''.* returned non-zero exit status|CppCompileError|InvalidCxxCompiler|Error compiling Cython file|nvrtc: error: failed to open'
    - 'ld: cannot find -l(cuda|cudart|curand|cublas|stdc\+\+)\b|libcuda\.so cannot found'
  not_after: ['Building (wheel|editable) for|running build_ext']
  summary: '${package:-native code} is compiled while the job runs, and the compiler failed'
  fix: 'load a C++ compiler, and a CUDA toolkit of the framework''s own CUDA version, in `environment: {modules: [...]}`, or use an `image` that has them; the compiler''s first error says what it lacks'
  examples:
    - "RuntimeError: Error building extension 'fused_adam'"
    - "CalledProcessError: Command '['/usr/bin/gcc', '/tmp/t/main.c', '-O3', '-lcuda']' returned non-zero exit status 1."
    - "/usr/bin/ld: cannot find -lcuda: No such file or directory"
- id: r-compiler-failed
  cause: package-build-failed
  match:
    - 'Error in compileCode\(|Compilation ERROR, function|An error occurr?ed during compilation|Error in sink\(type = "output"\) ?: invalid connection'
    - 'Error \d+ occurred building shared library|C\+\+\d\d standard requested but CXX\d\d is not defined'
  summary: R could not compile the model's C++ code
  fix: 'load a recent C++ compiler in `environment: {modules: [...]}`, and rebuild CmdStan, or rstan, StanHeaders and Rcpp, with it; check ~/.R/Makevars for old flags'
  examples: ['Error in compileCode(f, code, language = language, verbose = verbose) :']
- id: no-such-release
  cause: package-build-failed
  weak: true
  match: ['No matching distribution found for (?P<package>[\w.-]+)', 'Could not find a version that satisfies the requirement (?P<package>[\w.-]+)']
  summary: 'the index has no release of ${package} for this Python and system'
  fix: 'check its name and version in the file under `environment`, or choose another `environment: {python: ...}`'
  examples: ['ERROR: No matching distribution found for torchh']
- id: r-package-missing
  cause: r-package-missing
  match:
    - 'there is no package called\W+(?P<package>[\w.]*\w)'
    - "[Pp]ackage \\W+(?P<package>[\\w.]*\\w)\\W+ (required by \\S+ could not be found|is not available (for|\\()|is required but not installed)"
    - 'The packages? \W+(?P<package>[\w.]*\w)\W.*(is|are) required'
    - 'Error.*([Pp]lease install (the )?\W?(?P<package>[\w.]+)\W? package|Required packages? (is|are) missing: (?P<package>[\w.]+))'
    - 'ERROR: dependenc(y|ies) \W+(?P<package>[\w.]*\w).* not available for package'
    - 'requires some package installs: .(?P<package>[\w.]+)|Package \W?(?P<package>[\w.]+)\W? (is )?(required|needed) for this function|following packages could not be loaded: (?P<package>[\w.]+)'
    - '(es gibt kein Paket namens|aucun package nommé|no hay paquete llamado|não há nenhum pacote chamado|不存在叫)\W+(?P<package>[\w.]*\w)'
  unless: ['^[\w.]+\wError: ']
  summary: 'the R package ${package} is not installed'
  fix: 'list it in renv.lock or DESCRIPTION, and name that file in `environment: {r: ...}`'
  examples:
    - 'Error in library(brms) : there is no package called ‘brms’'
    - 'Error: package ''Matrix'' required by ''lme4'' could not be found'
    - 'Fehler in loadNamespace(name) : es gibt kein Paket namens ‘remotes’'
- id: module-missing
  cause: python-module-missing
  weak: true
  match:
    - "No module named '?(?P<module>[\\w.]*\\w)"
    - "PackageNotFoundError: (No package metadata was found for )?(?P<module>[\\w.-]+)|DistributionNotFound: The '(?P<module>[\\w.-]+)"
    - 'requires the (?P<module>[\w-]+) library but it was not found|Missing optional dependency .(?P<module>[\w.-]+)'
    - 'ModuleNotFoundError: |DependencyNotInstalled: |requires the following packages that were not found'
    - '(?i)ImportError: .*(is not installed|pip install|please install|need to install|must be installed)'
    - 'Python module (?P<module>[\w.]+) was not found'
    - '(?i)(error|exception): .*(could not import (the )?(optional dependency )?\W?(?P<module>[\w.-]+)\W.*install|\b(not installed|not found|not available|missing|requires?|required|needs?)\b.*\b(pip3?|conda) install )'
    - '(?i)(valid )?installation of (?P<module>tensorflow) not found|Cannot find a working (?P<module>triton) installation|ImportError: (?P<module>[\w-]+) is not available'
    - 'the package (?P<module>\w+) seems to be not installed'
  summary: 'the Python module ${module:-that the line names} is not installed'
  fix: 'add its package to the file in `environment: {requirements: ...}`, or activate the right environment in `setup`; if it is the project''s own, put its parent folder in `PYTHONPATH` under `envs`, or run `pip install -e .` in `setup`'
  examples:
    - "ModuleNotFoundError: No module named 'torch'"
    - '/usr/bin/python3: No module named trainer.task'
    - 'gymnasium.error.DependencyNotInstalled: Box2D is not installed, run `pip install gymnasium[box2d]`'
    - 'RuntimeError: tensorboard is required for logging; run `pip install tensorboard`'
