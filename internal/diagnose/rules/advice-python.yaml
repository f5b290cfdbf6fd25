# Fixes for Python's exceptions, by the kind of mistake. The first that fits is given, so the general ones come last.

# Checkpoints and models.
- id: checkpoint-of-another-model
  kind: advice
  match:
    - 'size mismatch for \S+:|(Missing|Unexpected) key\(?s?\)? in (checkpoint )?state_dict|Trying to set a tensor of shape|ScopeParam(Shape|NotFound)Error|Cannot load .* because .*expected shape'
    - '(?i)(checkpoint|restor\w+|state.?dict|stored shape).*(mismatch|(do|does) ?n.t match|do(es)? not match|not compatible|incompatible)|(mismatch|not compatible).*(checkpoint|stored shape)'
  unless: ['(?i)optimizer|torch\.utils\.checkpoint']
  fix: build the model with the settings and the version of the code that wrote the checkpoint, or load the one that belongs to it
  examples: ['ValueError: Trying to set a tensor of shape torch.Size([8, 4]) in "weight" (which has shape torch.Size([6, 4]))']
- id: optimizer-of-another-run
  kind: advice
  match: ['loaded state dict (contains a parameter group|has a different number of parameter groups)|checkpoint being loaded used a DP world size']
  fix: resume with the trainable parameters and the number of GPUs that wrote the checkpoint, or load its weights alone
  examples: ['ValueError: loaded state dict has a different number of parameter groups']
- id: not-a-model-folder
  kind: advice
  match: ['Unrecognized (model in|configuration class|processing class)|Can''t load (tokenizer|the model|config|image processor)|Processor was not found']
  fix: name a complete model in the format that this loader expects, with its config.json and tokenizer; for a recent model, upgrade transformers
  examples: ['ValueError: Unrecognized model in runs/a. Should have a `model_type` key in its config.json']
- id: remote-code
  kind: advice
  match: ['trust_remote_code=True|Tokenizer class \w+ does not exist']
  fix: if you trust the model's authors, pass `trust_remote_code=True`; otherwise upgrade transformers to a version that has the model
  examples: ['ValueError: Tokenizer class OwlTokenizer does not exist or is not currently imported.']
- id: no-pad-token
  kind: advice
  match: ['does not have a padding token|if no padding token is defined']
  fix: set `tokenizer.pad_token = tokenizer.eos_token`, and the model's `config.pad_token_id` to match
  examples: ['ValueError: Asking to pad but the tokenizer does not have a padding token.']
- id: chat-template
  kind: advice
  match: ['chat_template is not set|TemplateError|roles must alternate']
  fix: set a chat template that fits the model, or use its instruct variant, and give each example the roles and order that the template expects
  examples: ['ValueError: tokenizer.chat_template is not set']
- id: lora-targets
  kind: advice
  match: ['Target modules? .*(not found|is not supported)|specify `target_modules`']
  fix: set `target_modules` to names of this model's linear layers, or to `all-linear`
  examples: ["ValueError: Target modules {'q'} not found in the base model."]
- id: weights-not-loaded
  kind: advice
  match: ['Cannot copy out of meta tensor|on meta tensors|(on|from) the meta device']
  fix: some weights were never loaded; check that the checkpoint is complete and fits the model, and load it without `device_map` or `low_cpu_mem_usage`
  examples: ['NotImplementedError: Cannot copy out of meta tensor; no data!']
- id: input-too-long
  kind: advice
  match: ['(?i)(longer|larger|greater) than (the )?(model.s )?max|exceeds? (the )?(model.s )?max\w*[ _](\w+[ _])?(len|seq|tokens)|maximum context length|features and \w+ tokens do not match']
  fix: raise the limit on the sequence's length, or filter out or shorten the inputs that pass it; an image's tokens count too
  examples: ['ValueError: the prompt (length 9000) is longer than the maximum model length of 4096']

# Tensors.
- id: devices-differ
  kind: advice
  match: ['to be on the same device|found at least two devices|Input type \(torch\.\w+\) and weight type \(torch\.cuda|Input type \(torch\.cuda\.\w+\) and weight type \(torch\.\w+\)|either on cpu or on the same device|can''t convert cuda\S* device type']
  fix: move the model and every tensor of that call to one device with `.to(device)`; with several GPUs, turn off `device_map="auto"` and offloading, and give each process one
  examples: ['RuntimeError: Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!']
- id: half-precision-weights
  kind: advice
  match: ['Attempting to unscale FP16 gradients|No inf checks were recorded']
  fix: keep the trainable weights in fp32 and leave fp16 to autocast, or train in bf16
  examples: ['ValueError: Attempting to unscale FP16 gradients.']
- id: half-on-cpu
  kind: advice
  match: ['(cpu_?|KernelImpl)" not implemented for ''Half''']
  fix: the model is in fp16 on the CPU; put it on a GPU, or load it in fp32
  examples: ['RuntimeError: "slow_conv2d_cpu" not implemented for ''Half''']
- id: dtypes-differ
  kind: advice
  match:
    - '(?i)(same|uniform|mismatched) (original parameter )?dtype|expected (scalar type|dtype) \w+.* (but )?(found|got)|Found dtype \w+ but|Input type \(.*\) and (weight|bias) type|dtypes? (mismatch|must match)'
    - '(?i)expected (float|half|bfloat16|double)\w*,? (but )?(got|found)|only supports? fp16 and bf16|unsupported ScalarType|not implemented for ''\w+''|can''t be cast to the desired|Promotion for Float8'
  fix: give the weights and the inputs one dtype, by loading the model in the precision that training uses, running under autocast, or casting with `.to(dtype)` at that line
  examples: ['RuntimeError: mat1 and mat2 must have the same dtype, but got Half and Float']
- id: batch-is-ragged
  kind: advice
  match: ['stack expects each tensor to be equal size|Unable to create tensor, you should|inhomogeneous shape|expected sequence of length \d+|resize storage that is not resizable|all input arrays must have the same shape']
  fix: the examples of a batch differ in size; pad, crop or resize them to one, in the data set or its collate function
  examples: ['RuntimeError: stack expects each tensor to be equal size, but got [3] at entry 0 and [5] at entry 1']
- id: sizes-do-not-divide
  kind: advice
  match: ['(?i)\b(divisible|a multiple of|divide evenly|evenly divide)|Check batch related parameters|mesh.*(number of devices|device count)|number of devices.*mesh']
  fix: choose a batch size, a number of GPUs and a parallel layout that divide as the message asks
  examples: ['ValueError: batch size 30 must be divisible by the number of devices 8']
- id: shapes-differ
  kind: advice
  match:
    - 'shapes cannot be multiplied|size of (the )?tensor.*must match|Sizes of tensors must match|is invalid for input of size|cannot reshape (array|tensor)|expected input.* to have \d+ channels|Dimension out of range|to match target batch_size|EinopsError'
    - '(?i)could not (be )?broadcast|incompatible shapes|shapes? mismatch|size mismatch|shape of the mask|is incompatible with the layer|requires contracting dimensions|shapes? .*(do(es)? not match|are incompatible)'
  fix: find the setting that has one of those sizes, such as the resolution, the sequence length, or the number of channels, actions or classes, and make it agree with the data and the checkpoint
  examples: ['RuntimeError: mat1 and mat2 shapes cannot be multiplied (4x10 and 12x8)']
- id: not-contiguous
  kind: advice
  match: ['(to|must) be contiguous|view size is not compatible']
  fix: call `.contiguous()` on the tensor before that operation, or `.reshape` in place of `.view`
  examples: ['RuntimeError: input must be contiguous']
- id: nothing-to-train
  kind: advice
  match: ['does not require grad and does not have a grad_fn|optimizer got an empty parameter list']
  fix: no trainable weight reaches the loss; check what is frozen or under `no_grad`, and with gradient checkpointing set `use_reentrant=False` or call `enable_input_require_grads()`
  examples: ['ValueError: optimizer got an empty parameter list']
- id: graph-reused
  kind: advice
  match: ['modified by an inplace operation|backward through the graph a second time|used in an in-place operation']
  fix: '`.clone()` the tensor that is changed in place, and `.detach()` what is kept between steps; `torch.autograd.set_detect_anomaly(True)` shows the line'
  examples: ['RuntimeError: Trying to backward through the graph a second time']
- id: torch-compile-failed
  kind: advice
  match: ['torch\._(dynamo|inductor)\.|BackendCompilerFailed|InductorError']
  fix: 'turn compiling off with `envs: {TORCHDYNAMO_DISABLE: 1}`, or install a newer torch with its own triton'
  examples: ['torch._dynamo.exc.InternalTorchDynamoError: bad guard']
- id: kernel-unusable
  kind: advice
  match: ['No available kernel|No operator found for|triton\.\S*CompilationError|CUDA error: invalid (configuration )?argument']
  fix: that kernel cannot take this GPU, dtype or size; choose another, such as the `eager` attention, try a smaller batch, or install the kernel's version for this torch
  examples: ['RuntimeError: No available kernel. Aborting execution.']
- id: traced-value
  kind: advice
  match: ['Tracer\w+ConversionError|ConcretizationTypeError|NonConcreteBooleanIndexError|Non-hashable static arguments']
  fix: under `jit`, use `jnp` and `lax.cond` on that value in place of NumPy and `if`, or make it a hashable static argument
  examples: ['jax.errors.TracerBoolConversionError: Attempted boolean conversion of traced array']

# Processes.
- id: unused-parameters
  kind: advice
  match: ['Expected to have finished reduction|parameters that were not used in producing']
  fix: set `find_unused_parameters=True` for DDP, or freeze the weights that the loss does not use
  examples: ['RuntimeError: Expected to have finished reduction in the prior iteration before starting a new one.']
- id: checkpointing-conflict
  kind: advice
  match: ['mark a variable ready only once|marked as ready twice|CheckpointError']
  fix: for gradient checkpointing, switch `use_reentrant` (DDP needs False), or turn it off
  examples: ['RuntimeError: Expected to mark a variable ready only once.']
- id: no-process-group
  kind: advice
  match: ['Default process group has not been initialized|KeyError: ''(LOCAL_RANK|RANK|WORLD_SIZE)''|environment variable \w+ expected, but not set']
  fix: start it with `torchrun` or set `procs_per_node`, and have the script call `init_process_group` first
  examples: ["KeyError: 'LOCAL_RANK'"]
- id: backend-not-built
  kind: advice
  match: ['have NCCL built in|without libuv support']
  fix: 'this build of torch is for Windows or for the CPU; use the `gloo` backend with `envs: {USE_LIBUV: 0}`, or run a CUDA build on Linux'
  examples: ["RuntimeError: Distributed package doesn't have NCCL built in"]
- id: layers-to-wrap
  kind: advice
  match: ['Could not find the transformer layer class']
  fix: in FSDP's settings, name the class of this model's own layers as the one to wrap
  examples: ['ValueError: Could not find the transformer layer class to wrap in the model.']
- id: too-many-threads
  kind: advice
  match: ['can''t start new thread|BlockingIOError: \[Errno 11\] Resource']
  fix: 'use fewer workers, and set `envs: {OMP_NUM_THREADS: 1}`'
  examples: ["RuntimeError: can't start new thread"]
- id: socket-path-too-long
  kind: advice
  match: ['AF_UNIX path (too long|length)']
  fix: point `TMPDIR`, and `RAY_TMPDIR` for Ray, at a short path under `envs`
  examples: ['OSError: AF_UNIX path too long']
- id: cannot-pickle
  kind: advice
  match: ['Can''t (pickle|get local object)|cannot pickle ']
  fix: worker processes cannot be sent that object; set the number of workers to 0, or define it at the top of a module
  examples: ["AttributeError: Can't pickle local object 'main.<locals>.collate'"]
- id: forked-after-cuda
  kind: advice
  match: ['re-initialize CUDA in forked subprocess']
  fix: start workers with `multiprocessing.set_start_method("spawn")`, or keep the GPU out of them
  examples: ['RuntimeError: Cannot re-initialize CUDA in forked subprocess.']
- id: no-main-guard
  kind: advice
  match: ['An attempt has been made to start a new process']
  fix: put the script's work under `if __name__ == "__main__":`
  examples: ["  File \"train.py\", line 4, in <module>\nRuntimeError:\n        An attempt has been made to start a new process before the"]

# Services, settings and data.
- id: not-logged-in
  kind: advice
  match: ['(?i)api.?key.*(not configured|not set|missing|must be set|invalid)|no api.?key|not logged in|401 (Client Error|Unauthorized)|AuthenticationError|Invalid user token']
  fix: list the service's key, such as `WANDB_API_KEY` or `HF_TOKEN`, under `secrets`; W&B needs none with `WANDB_MODE` set to offline
  examples: ['wandb.errors.UsageError: api_key not configured (no-tty).']
- id: server-busy
  kind: advice
  match: ['(429|50[0234]) (Client|Server) Error|HTTP Error (429|50[0234])|Too Many Requests|IncompleteRead']
  fix: the server is busy, or broke off; fetch the files once under `download`, and try again later
  examples: ['urllib.error.HTTPError: HTTP Error 503: Service Unavailable']
- id: variable-unset
  kind: advice
  match: ['(KeyError:|Environment variable) ''(?P<name>[A-Z][A-Z\d_]+)''']
  after: ['[Ee]nviron']
  fix: set ${name} under `envs`, or list it under `secrets`
  examples: ["    root = os.environ['DATA_ROOT']\nKeyError: 'DATA_ROOT'"]
- id: target-not-found
  kind: advice
  match: ['Error locating target ''(?P<target>[^'']+)']
  fix: 'install the package that has ${target}, or correct that `_target_`; if both are right, its import fails, and `envs: {HYDRA_FULL_ERROR: 1}` shows why'
  examples: ["Error locating target 'nets.Owl', set env var HYDRA_FULL_ERROR=1 to see chained exception."]
- id: setting-refused
  kind: advice
  match: ['validation errors? for \w+']
  fix: correct the settings that the lines after it name; if the configuration was written for another version of the program, install that version
  examples: ['pydantic_core.ValidationError: 1 validation error for TrainConfig']
- id: setting-missing
  kind: advice
  match:
    - '''(Namespace|\w*(Config|Cfg|Args|Arguments|Dict))'' object has no attribute ''(?P<name>\w+)'''
    - 'Key ''(?P<name>[^'']+)'' is not in struct|Missing key (?P<name>\w+)'
  fix: the code reads a setting ${name} that is not defined; add it to the configuration, or bring the code, its packages and the configuration to one version
  examples: ["AttributeError: 'Namespace' object has no attribute 'warmup'"]
- id: file-malformed
  kind: advice
  match: ['JSONDecodeError|JSON parse error|yaml\.\w+\.\w+Error|TomlDecodeError|TOMLDecodeError|Error tokenizing data|is not a valid JSON file']
  fix: correct the syntax of the file that is being read, at the place that the message gives; if it is empty or cut short, fetch or write it again
  examples: ['json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)']
- id: text-encoding
  kind: advice
  match: ['Unicode(De|En)codeError']
  fix: 'save the file as UTF-8 and set `envs: {PYTHONUTF8: 1}`; if it is not text, the path names the wrong file'
  examples: ["UnicodeDecodeError: 'ascii' codec can't decode byte 0xc3 in position 4"]
- id: records-differ
  kind: advice
  match: ['DatasetGeneration\w*Error|Couldn''t cast|ArrowInvalid|ArrowTypeError|Column .* (not in the dataset|doesn''t exist)|No columns in the dataset match']
  fix: give every record the columns that the program expects, each with one type, or name your columns in its settings
  examples: ["  File \"train.py\", line 4, in <module>\npyarrow.lib.ArrowInvalid: cannot mix list and non-list, non-null values"]
- id: folder-for-file
  kind: advice
  match: ['IsADirectoryError']
  fix: name a file in that setting, and not a folder; if the data's folder has other folders in it, move those out
  examples: ["IsADirectoryError: [Errno 21] Is a directory: 'data'"]
- id: file-locked
  kind: advice
  match: ['unable to (synchronously )?lock file']
  fix: 'let only one process write that file; on a shared disk, set `envs: {HDF5_USE_FILE_LOCKING: "FALSE"}`'
  examples: ['OSError: Unable to open file (unable to lock file, errno = 11)']
- id: no-video-backend
  kind: advice
  match: ['Could not find a backend to open']
  fix: add `imageio[ffmpeg]` in the file under `environment`
  examples: ['ValueError: Could not find a backend to open `a.mp4` with iomode `w?`.']
- id: output-exists
  kind: advice
  match: ['FileExistsError|already exists and is not empty|(?i:(directory|folder|destination|checkpoint) .*already exists)']
  fix: write to a new folder, such as `$SORTIE_OUTPUT`, or pass the program's option to resume or overwrite; ranks that make one folder need `exist_ok=True`
  examples: ["FileExistsError: [Errno 17] File exists: 'runs/a'"]
- id: data-not-finite
  kind: advice
  match: ['(?i)contains? (nan|infinity|infs)|cannot convert float (nan|infinity)']
  fix: remove or fill in the missing and infinite values of the data; if they come from the model, lower the learning rate
  examples: ['ValueError: Input X contains NaN.']
- id: circular-import
  kind: advice
  match: ['partially initialized module ''(?P<name>\w+)']
  fix: rename any file or folder of yours that is called ${name}; otherwise break the cycle of imports, or reinstall ${name} if it is a package
  examples: ["AttributeError: partially initialized module 'tokenize' has no attribute 'open'"]
- id: relative-import
  kind: advice
  match: ['attempted relative import']
  fix: start it as a module from the project's top, with `python -m package.script`
  examples: ['ImportError: attempted relative import with no known parent package']

# Python's own exceptions, which say little.
- id: name-not-registered
  kind: advice
  weak: true
  match: ['(?i)\b(unknown|unsupported|unrecogni[sz]ed|invalid) (\w+[ _])?(type|name|model|task|dataset|architecture|optimizer|scheduler|backend|template|env\w*)\b|not (found )?in (the )?(\S+ )?registry|not registered|(Name|Namespace|Version)NotFound']
  fix: correct that name in the settings; if it is right, update the program to a version that has it, and import or install the part that registers it
  examples: ['ValueError: Unknown model type: owl']
- id: import-of-another-version
  kind: advice
  weak: true
  match: ['cannot import name ''(?P<name>\w+)'' from ''(?P<owner>[\w.]+)''']
  fix: the ${owner} that Python finds has no ${name}; bring it and the code that imports it to one version, and remove any other copy or folder of that name
  examples: ["ImportError: cannot import name 'Net' from 'lab' (unknown location)"]
- id: call-of-another-version
  kind: advice
  weak: true
  match: ['missing \d+ required (positional|keyword-only)|takes .* positional arguments? but|got multiple values for|values to unpack']
  fix: the code there expects other arguments or results than the function has; if that is a package's, pin the version that the code was written for in the file under `environment`, and otherwise correct the call
  examples: ["TypeError: step() missing 1 required positional argument: 'rng'"]
- id: nothing-loaded
  kind: advice
  weak: true
  match: ['ZeroDivisionError|^StopIteration|need at least one array|non-empty (list of Tensors|TensorList)|No objects to concatenate|empty (sequence|range)|iterable argument is empty|with size 0|(?i:\bdata ?(set|loader)? (is )?empty|\bno (training )?(data|samples|images) (was |were )?found)']
  fix: something is empty, most often the data; check its path, layout and filters, and that there is at least one full batch for each process
  examples: ['ZeroDivisionError: integer division or modulo by zero']
- id: none-in-packages
  kind: advice
  weak: true
  packages: 1
  match: ['NoneType']
  fix: '${raised_in} got None where it needs a value; look for a setting, a field of the data or a part of the model that is missing, and otherwise install the version of ${raised_in} that the code pins'
  examples: ["  File \"/env/site-packages/sim/core.py\", line 3, in step\nTypeError: 'NoneType' object is not subscriptable"]
- id: value-is-none
  kind: advice
  weak: true
  match: ['NoneType']
  fix: a value at that line is None; set the option that it comes from, or check that the file or the part of the model that it stands for was loaded
  examples: ["AttributeError: 'NoneType' object has no attribute 'shape'"]
- id: key-missing
  kind: advice
  weak: true
  match: ['KeyError: (?P<key>''[^'']{1,60}'')$']
  fix: the data, the configuration or the checkpoint has no ${key}; add it there, or change the setting that asks for it to a name that is there. If it names a kind of model, upgrade the package that looks it up
  examples: ["KeyError: 'image'"]
- id: name-undefined
  kind: advice
  weak: true
  match: ['NameError: name ''(?P<name>\w+)''']
  fix: import or define ${name} in that file, and see whether an import of it failed inside `try`; if the code is someone else's, update it
  examples: ["NameError: name 'shard' is not defined"]
- id: branch-not-taken
  kind: advice
  weak: true
  match: ['UnboundLocalError: .*variable ''(?P<name>\w+)''']
  fix: no branch before that line has set ${name}; look there for a setting with a value that the code does not expect, or a loop over empty data
  examples: ["UnboundLocalError: local variable 'loss' referenced before assignment"]
- id: wrong-type
  kind: advice
  weak: true
  match: ['''(?P<type>str|int|float|bool|list|tuple|dict)'' object (has no attribute|is not)|(string|list|tuple) indices must be|not supported between instances of|can only concatenate']
  fix: 'that line gets a ${type:-value} where it expects another type; check the format of the data or the setting that it comes from, and that the package which returns it has the version that the code pins'
  examples: ["AttributeError: 'list' object has no attribute 'shape'"]
- id: attribute-missing
  kind: advice
  weak: true
  match: ['AttributeError: .*''(?P<owner>[\w.]+)'' (object )?has no attribute ''(?P<name>\w+)''']
  fix: if ${owner} is a package's, pin a version that has ${name} in the file under `environment`; if it is the project's, update the code, or set ${name} before that line
  examples: ["AttributeError: 'Sampler' object has no attribute 'index'"]
- id: index-too-large
  kind: advice
  weak: true
  match: ['IndexError: ']
  fix: there are fewer items than the code expects; check that the data was found and has the expected layout, and that ids and labels fit the model's sizes
  examples: ['IndexError: list index out of range']
- id: assertion-failed
  kind: advice
  weak: true
  match: ['AssertionError']
  fix: the program checks a condition that these settings or data do not meet; change them to meet the `assert` that the traceback ends with
  examples: ['AssertionError: stages must be even']
