# Exceptions that can be told by their own words, with or without a traceback. Fixes for others are in advice-*.yaml.

- id: hydra-error
  kind: exception
  weak: true
  match:
    - '^(hydra\.errors\.\w+: )?(?P<error>Error (in call to target|locating target|instantiating|resolving) ''.*)'
    - '^(omegaconf\.errors\.\w+: )?(?P<error>Key ''[^'']+'' is not in struct|Missing key \w+|Interpolation key ''[^'']+'' not found|\w+ raised while resolving interpolation: .*)'
  summary: 'the configuration cannot be used: ${error}'
  fix: 'correct that entry of the configuration; `envs: {HYDRA_FULL_ERROR: 1}` shows the whole traceback'
  examples: ["Error executing job with overrides: []\nError in call to target 'model.Net':\nValueError('no layers')"]
- id: damaged-file
  kind: exception
  weak: true
  match:
    - '(?P<error>PytorchStreamReader failed reading zip archive|Error while deserializing header: \w+|invalid load key, .*|pickle data was truncated)'
    - '(?P<error>BadZipFile: .*|truncated file: eof = \d+|file signature not found|Parquet magic bytes not found|image file is truncated|cannot identify image file .*)'
  summary: 'a file that the job reads is cut short, or is not what its name says: ${error}'
  fix: fetch or write that file again; one of a few hundred bytes is a pointer that needs `git lfs pull`
  examples: ["  File \"train.py\", line 4, in <module>\nsafetensors_rust.SafetensorError: Error while deserializing header: HeaderTooLarge"]
- id: checkpoint-mismatch
  kind: exception
  weak: true
  match: ['(?P<error>Error\(s\) in loading state_dict for \w+:?)']
  summary: 'the checkpoint does not fit the model: ${error}'
  fix: build the model with the settings and the version of the code that wrote the checkpoint, or load the one that belongs to it
  examples: ['RuntimeError: Error(s) in loading state_dict for Net:']
- id: no-samples
  kind: exception
  weak: true
  match: ['(?P<error>num_samples should be a positive integer value, but got num_samples=0|Found array with 0 sample\(s\)|With n_samples=0)']
  summary: 'the data set is empty: ${error}'
  fix: check the data's path, layout and filters; data that is not in the project must be listed under `inputs`
  examples: ['ValueError: num_samples should be a positive integer value, but got num_samples=0']
- id: wrong-arguments
  kind: exception
  match: ['^(?P<error>TypeError: [\w.]+\(\) got an unexpected keyword argument .*)']
  summary: 'a call does not fit its function: ${error}'
  fix: if that function is a package's, pin the version that the code was written for in the file under `environment`; otherwise take that argument out of the call or the configuration, or bring both to one version of the project
  examples: ["TypeError: load() got an unexpected keyword argument 'token'"]
- id: package-shadowed
  kind: exception
  weak: true
  packages: 1
  match: ['ImportError: cannot import name ''\w+'' from ''(?P<error>[\w.]+)'' \((?P<path>.*\.py)\)']
  summary: '${raised_in} imports ${error}, and gets ${path}, which lacks what it asks for'
  fix: rename that file or folder if it hides an installed package; if it is the package's own source, check out the version that ${raised_in} needs
  examples: ["  File \"/env/site-packages/tuner/data.py\", line 3, in <module>\nImportError: cannot import name 'Dataset' from 'datasets' (/proj/datasets/__init__.py)"]
- id: gpu-library-failed
  kind: exception
  weak: true
  match: ['Error: .*(?P<error>CU(DNN|BLAS|SOLVER|SPARSE)_STATUS_(EXECUTION_FAILED|INTERNAL_ERROR|NOT_INITIALIZED|MAPPING_ERROR))']
  summary: 'a CUDA library failed with ${error}, which does not say why'
  fix: 'try a smaller batch, since a full GPU gives this; then check indices with `envs: {CUDA_LAUNCH_BLOCKING: 1}`, and keep other CUDA versions out of `LD_LIBRARY_PATH`'
  examples: ['RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemm`']
- id: name-not-exported
  kind: exception
  weak: true
  match: ['^(?P<error>ImportError: cannot import name ''\w+'' from ''[\w.]+'' \(.*__init__\.py\))']
  summary: 'the program raised ${error}'
  fix: check the name; if that __init__.py imports it inside `try`, take the `try` away to see the real error, which is often a package's version
  examples: ["ImportError: cannot import name 'Net' from 'models' (/proj/models/__init__.py)"]
