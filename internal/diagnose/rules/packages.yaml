# Exceptions that come from installed packages whose versions do not fit each other, or the code.

- id: call-mismatch
  cause: python-version-conflict
  weak: true
  packages: 1
  match:
    - 'TypeError: (?P<error>[\w.<>]+\(\) (got an unexpected keyword argument|got multiple values for|takes (from )?\d+ .*positional argument|missing \d+ required).*)'
    - 'TypeError: (?P<error>\w+\(\): incompatible function arguments|Can''t instantiate abstract class \w+)'
  unless: # These are the user's own hooks and batches.
    - '\b(training|validation|test|predict)_step\(\)|__getitem__\(\)|<lambda>\(\)'
    - 'forward\(\) (missing|takes|got an unexpected keyword argument ''([a-z]+|\w+_(ids?|labels?|masks?|values)|inputs_embeds)'')'
  not_after: ['Error in call to target']
  summary: '${raised_in} makes a call that was written for another version of the code that it calls: ${error}'
  fix: &pin-together pin versions of ${raised_in} and ${called_by:-the package that it works with} that belong together in the file under `environment`, such as those that the project's authors name
  examples:
    - |
      Traceback (most recent call last):
        File "/proj/train.py", line 9, in <module>
          trainer.train()
        File "/env/lib/python3.11/site-packages/transformers/trainer.py", line 4, in create_accelerator
          self.accelerator.unwrap_model(model, keep_torch_compile=False)
      TypeError: Accelerator.unwrap_model() got an unexpected keyword argument 'keep_torch_compile'
  counterexamples:
    - |
      Traceback (most recent call last):
        File "/proj/train.py", line 9, in <module>
          model(x, mask=mask)
        File "/env/lib/python3.11/site-packages/torch/nn/modules/module.py", line 4, in _call_impl
          return forward_call(*args, **kwargs)
      TypeError: Net.forward() got an unexpected keyword argument 'mask'
    - |
      Traceback (most recent call last):
        File "/env/lib/python3.11/site-packages/lightning/trainer.py", line 4, in fit
          self.run()
        File "/proj/model.py", line 9, in training_step
          self.loss(x, scale=2)
      TypeError: loss() got an unexpected keyword argument 'scale'
- id: attribute-mismatch
  cause: python-version-conflict
  weak: true
  packages: 2
  match:
    - 'AttributeError: (?P<error>(type object )?''[\w.]+'' (object )?has no attribute ''\w+'')'
  unless: ['''(NoneType|str|int|float|bool|list|tuple|dict|set|bytes|function|Tensor|numpy\.ndarray|Namespace)'' object']
  summary: '${raised_in}, called by ${called_by}, expects another version of a package: ${error}'
  fix: *pin-together
  examples:
    - |2
        File "/env/lib/python3.11/site-packages/trl/trainer.py", line 4, in train
          self.step()
        File "/env/lib/python3.11/site-packages/peft/model.py", line 9, in step
          layer.get_base()
      AttributeError: 'Linear4bit' object has no attribute 'get_base'
  counterexamples:
    - |2
        File "/env/lib/python3.11/site-packages/trl/trainer.py", line 4, in train
        File "/env/lib/python3.11/site-packages/transformers/trainer.py", line 9, in step
      AttributeError: 'list' object has no attribute 'to'
- id: name-mismatch
  cause: python-version-conflict
  weak: true
  packages: 1
  match:
    - 'AttributeError: (?P<error>(type object )?''[\w.]+'' (object )?has no attribute ''_[a-z]\w+''|module ''[a-z][\w.]+'' has no attribute ''?\w+''?)'
    - '(?P<error>Forward reference .* unimportable.*)'
    - 'NameError: (?P<error>name ''\w+'' is not defined)'
    - 'ImportError: (?P<error>cannot import name ''\w+'' from ''[\w.]+'')( \(unknown location\))?$'
    - 'ModuleNotFoundError: (?P<error>No module named ''\w+\.[\w.]+'')$'
  unless:
    - '''(NoneType|str|int|float|bool|list|tuple|dict)'' object|has no attribute ''_(modules|parameters|buffers|\w+_hooks)''|partially initialized'
    - 'named ''(google|ruamel|azure|mpl_toolkits|omni|isaacsim)\.|\._C'''
  not_after: ['in (find_class|_?load|import_module|_locate|import_from_\w+)$']
  summary: '${raised_in} uses a name that the installed version of another package does not have: ${error}'
  fix: *pin-together
  examples: ["  File \"/env/site-packages/tuner/load.py\", line 3, in <module>\n    import sampler.engine\nModuleNotFoundError: No module named 'sampler.engine'"]
  counterexamples: ["  File \"/proj/train.py\", line 3, in <module>\nModuleNotFoundError: No module named 'models.unet'"]
- id: import-crashes
  cause: python-version-conflict
  weak: true
  packages: 1
  match: ['^(?P<error>(TypeError|AttributeError|pydantic[\w.]*Error): .*)']
  just_after: ['-packages[/\\][^"]+", line \d+, in <module>']
  unless: ['''NoneType'' object|not NoneType']
  summary: '${raised_in} fails as it is imported, with this Python and these packages: ${error}'
  fix: *pin-together
  examples: ["  File \"/env/site-packages/sim/types.py\", line 3, in <module>\n    class Space(Base, Generic):\nTypeError: metaclass conflict"]
- id: lazy-import-failed
  cause: python-version-conflict
  weak: true
  match: ['Error: Failed to import (?P<owner>\w+)\.[\w.]+ because of the following error', 'Error: Could not import module ''\w+''\. Are this object''s requirements']
  summary: a part of ${owner:-transformers} cannot be imported with the packages that are installed
  fix: pin versions of ${owner:-transformers} and of the package in the error before it that belong together in the file under `environment`
  examples: ['RuntimeError: Failed to import diffusers.models.unets because of the following error (look up to see its traceback):']
- id: hook-mismatch
  cause: python-version-conflict
  weak: true
  match: ['TypeError: (?P<error>(\w+\.)?on_(train|validation|test|fit|before|after)_\w+\(\) (missing \d+ required|takes \d+ positional).*)']
  summary: 'a callback was written for another version of the trainer: ${error}'
  fix: pin the trainer's version that the code was written for in the file under `environment`, or give the method the arguments that it has now
  examples: ["TypeError: Timer.on_train_batch_end() missing 1 required positional argument: 'dataloader_idx'"]
- id: gym-interface
  cause: python-version-conflict
  match: ['ValueError: (too many|not enough) values to unpack \(expected [45]']
  just_after: ['env\w*\.step\(']
  summary: an environment's step returns five values since gym 0.26, and four before, and the code expects the other
  fix: pin the gym or gymnasium that the code was written for in the file under `environment`
  examples: ["    obs, reward, done, info = env.step(action)\nValueError: too many values to unpack (expected 4)"]
- id: weights-only
  cause: python-version-conflict
  match: ['Weights only load failed|WeightsUnpickler error: Unsupported (global|class)']
  summary: since version 2.6, torch.load refuses a checkpoint that holds more than tensors
  fix: if you trust the file, pass `weights_only=False` or set `TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD` to 1 under `envs`; or pin `torch<2.6`
  examples: ['_pickle.UnpicklingError: Weights only load failed. This file can still be loaded, to do so you have two options']
- id: cuda-packages-disagree
  cause: python-version-conflict
  weak: true
  match: ['cuSolver internal error|gpusolverDnCreate\(&handle\) failed|Unable to load cu(SPARSE|SOLVER|BLAS|DNN|FFT|PTI)|INTERNAL: the library was not initialized']
  summary: one of the nvidia-* packages does not fit the framework's version, or another copy of it is loaded first
  fix: upgrade the framework together with its nvidia-* packages, as `jax[cuda12]` does, and keep other CUDA versions out of `modules` and `LD_LIBRARY_PATH`; a full GPU gives this too
  examples: ['RuntimeError: Unable to load cuSPARSE. Is it installed?']
