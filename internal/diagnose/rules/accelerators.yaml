# GPUs and TPUs.

- id: tpu-memory
  cause: cuda-oom
  match: ['(?i)(ran out of memory in|exceeded) (memory space )?(hbm|vmem)\b', 'Error (allocating device buffer|loading program).*Attempting to (allocate|reserve)', 'Attempting to (allocate|reserve) .*That was not possible']
  summary: the TPU's memory is full
  fix: lower the batch size, shard the model, or ask for a larger TPU in `resources.accelerators`
  examples: ['XlaRuntimeError: RESOURCE_EXHAUSTED: XLA:TPU compile permanent error. Ran out of memory in memory space hbm. Used 17.2G of 15.5G hbm.']
- id: gpu-memory
  cause: cuda-oom
  match:
    - '(?i)\b(CUDA|HIP|XPU|NPU|MPS backend|GPU) out of memory'
    - '(?i)\b(cuda|hip|nccl)\b.{0,40}\bout of memory'
    - '(?i)out of (GPU|device) memory|(ran out of|insufficient|not enough) (GPU|device|video) memory'
    - 'torch\.(cuda\.)?OutOfMemoryError|cupy\.cuda\.memory\.OutOfMemoryError'
    - 'CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation|hipErrorOutOfMemory|(CUBLAS|CUDNN|CUSOLVER|CUSPARSE)_STATUS_ALLOC_FAILED|CUFFT_ALLOC_FAILED'
    - 'OOM when allocating (a )?tensor'
    - '(RESOURCE_EXHAUSTED|Resource exhausted|ResourceExhaustedError).*(Out of memory|[Ff]ailed to allocate|OOM)'
    - 'Allocator \(GPU_\w+\) ran out of memory|Dst tensor is not initialized'
    - 'No available memory for the cache blocks|larger than the (available KV cache memory|maximum number of tokens that can be stored in KV)|Free memory on device .*less than desired'
    - 'cudaMalloc(Async)? failed|Failed to CUDA (calloc|malloc)|bad_alloc: (out_of_memory|CUDA error)'
    - 'BFCArena::AllocateRawInternal.*Failed to allocate'
    - 'Some modules are dispatched on the CPU or the disk'
    - 'No executable batch size found|/cuda/\S+ (Error: )?Out of memory|ResourceExhaustedError: +Graph execution error'
    - '(?i)out of memory (error )?(on|in|for) (the )?(GPU|device|cuda)|(cannot|could not|failed to|unable to) allocate .{0,30}(GPU|device|CUDA\d*|video) (memory|buffer)|(cannot|could not|failed to|unable to) allocate .{0,30}\b(on|from) (the )?(GPU|device|cuda)'
    - '(?i)(not enough|insufficient|out of) VRAM|ErrorOutOfDeviceMemory|CL_MEM_OBJECT_ALLOCATION_FAILURE|Error: Allocation on device'
    - 'PxgCudaDeviceMemoryAllocator fail|VK_ERROR_OUT_OF_DEVICE_MEMORY|ERROR_OUT_OF_DEVICE_MEMORY|Failed to allocate \d+ bytes on device .cuda'
  unless: ['device:CPU:0 by allocator', '(?i)to (avoid|prevent) .{0,20}out of', '(?i)(events?|count|retries|errors)\W+0\s*$']
  explains: [nccl-failure]
  summary: the GPU's memory is full
  fix: 'lower the batch size or the sequence length, use mixed precision or gradient checkpointing, or ask for a larger GPU with `resources: {accelerators: ...}`'
  examples:
    - 'torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 3.00 GiB'
    - 'RuntimeError: CUDA error: out of memory'
    - 'RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`'
    - 'OOM when allocating tensor with shape[64,512,56,56] and type float on /job:localhost/replica:0/task:0/device:GPU:0 by allocator GPU_0_bfc'
    - 'jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8589934592 bytes.'
    - 'RuntimeError: No executable batch size found, reached zero.'
    - 'Out of memory error on GPU 0. Cannot allocate 25.0MB memory on GPU 0, available memory is only 15.1MB.'
  counterexamples: ['OOM when allocating tensor with shape[9,9] on /job:localhost/replica:0/task:0/device:CPU:0 by allocator cpu']
- id: gpu-too-new-or-old
  cause: gpu-arch-unsupported
  match:
    - 'no kernel image is available|(?i:NoKernelImageForDevice|NO_BINARY_FOR_GPU|hipErrorNoBinaryForGpu)'
    - '(error|Error)\b.*invalid device function|CUBLAS_STATUS_ARCH_MISMATCH|CUDNN_STATUS_ARCH_MISMATCH'
    - "Unsupported gpu architecture|Unknown CUDA arch \\(|Value 'sm_\\w+' is not defined for option|is not a recognized processor for this target.*fatal"
    - '(?i)only support(s|ed on) (Ampere|Hopper|Ada|Turing)|only supported on GPUs with compute capability'
    - '(?i)(requires?|needs?|at least|minimum) .{0,40}(compute|cuda) capability|requires (\.target )?sm_?\d+ or (higher|later|newer)|Minimum capability: \d'
    - "(?i)(device|setup|gpu) (does not|doesn't) support (bf16|bfloat16)|too old to be supported by the triton|not supported in this architecture"
    - 'ptxas (too old\. Falling back|fatal.*gpu-name)'
    - 'invalid value for --gpu-architecture|TensileLibrary.* for GPU arch|Error: .*CUDA capability \S+ is not compatible'
    - '(?i)(error|only supported|not (available|supported)|unsupported).*\b(compute|cuda) capabilit(y|ies)\b.{0,12}\d'
    - '(?i)GPU, which is not (yet )?supported|(error|fail).*unsupported (gpu |cuda |sm |device )?(architecture \(\S+(kernels|\.cu)|sm_?\d\d)|only supported on (CUDA ?>= ?[89]\.\d|sm_?\d\d)'
    - '(?i)error.*(not supported (on|for|by) (the current|this|your) GPU|requires (an? )?(Ampere|Hopper|Ada|Turing|Blackwell)\b|your GPU is too old|GPU has capability)'
    - 'computeCapability not supported|Unsupported CUDA architecture|(?i:sm_?\d+a?.? is not a recognized processor)|Cannot select: intrinsic %llvm\.nvvm'
    - '(?i)requires device with capability [<>=]|error.*only (supported|available) (on|for|with) .{0,30}\b(Ampere|Hopper|Blackwell|[AH]100|sm_?\d\d)'
  summary: the program was not built for this GPU's architecture, or needs a newer one
  fix: 'install a build for this GPU in `environment` or `image`, or name another type in `resources: {accelerators: ...}`'
  examples:
    - 'RuntimeError: CUDA error: no kernel image is available for execution on the device'
    - "nvcc fatal   : Unsupported gpu architecture 'compute_89'"
    - 'RuntimeError: FlashAttention only supports Ampere GPUs or newer.'
    - 'ValueError: Bfloat16 is only supported on GPUs with compute capability of at least 8.0.'
    - 'AssertionError: SM80 kernel is not available. make sure you GPUs with compute capability 8.0 or higher.'
    - 'ERROR: Detected Tesla V100 GPU, which is not supported by this container'
- id: gpu-lacks-type
  cause: gpu-arch-unsupported
  match:
    - '_cuda" not implemented for ''(?P<type>BFloat16|Float8\w*)'''
    - '(?i)error.*\b(?P<type>bf16|bfloat16|fp8\w*|tf32)\b.{0,40}(requires|not supported (on|by|in)|is only supported on).{0,40}\b(GPU|device|hardware|architecture|Ampere)'
    - '(?i)error.*\b(GPU|device|hardware) does not (natively )?support (?P<type>bf16|bfloat16|fp8)'
  summary: the job computes in ${type}, which this GPU, or the kernel that it uses, does not support
  fix: 'train in fp16 or fp32, or name a newer GPU in `resources: {accelerators: ...}`; bf16 needs an A100 or later, and no gradient scaler'
  examples:
    - 'RuntimeError: "triu_tril_cuda" not implemented for ''BFloat16'''
    - 'ValueError: bf16 mixed precision requires PyTorch >= 1.10 and a supported device.'
- id: kernel-too-large
  cause: gpu-arch-unsupported
  match: ['out of resource: shared memory, Required', 'too many resources requested for launch', 'Shared memory size limit exceeded']
  summary: a kernel needs more shared memory or registers than this GPU has
  fix: 'turn that kernel off or lower its block size, or name a larger GPU in `resources: {accelerators: ...}`'
  examples: ['triton.runtime.errors.OutOfResources: out of resource: shared memory, Required: 131072, Hardware limit: 65536.']
- id: ptxas-too-old
  kind: hint
  cause: gpu-arch-unsupported
  match: ['ptxas does not support (?P<capability>CC [\d.]+)']
  explains: [gpu-arch-unsupported, user-exception, unknown, native-crash]
  summary: the CUDA compiler that the framework uses is older than this GPU (${capability})
  fix: upgrade the framework and nvidia-cuda-nvcc in the file under `environment`
  examples: ["W subprocess_compilation.cc:237] ptxas does not support CC 12.0\nXlaRuntimeError: UNIMPLEMENTED: ptxas too old. Falling back to the driver to compile."]
- id: gpu-capability-warning
  kind: hint
  cause: gpu-arch-unsupported
  match: ['with CUDA capability \S+ is not compatible with the current PyTorch', 'PyTorch no longer supports this GPU', 'Ignoring visible gpu device .*compute capability']
  explains: [user-exception, unknown, gpu-not-visible, native-crash]
  summary: the framework was not built for this GPU's architecture
  fix: 'install a build for this GPU in `environment` or `image`, or name another type in `resources: {accelerators: ...}`'
  examples: ["NVIDIA H100 with CUDA capability sm_90 is not compatible with the current PyTorch installation.\nRuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"]
- id: driver-too-old
  cause: cuda-driver-mismatch
  match:
    - 'NVIDIA driver on your system is too old'
    - '(?i)driver version is insufficient|InsufficientDriver|INSUFFICIENT_DRIVER'
    - '(?i)driver/library version mismatch|LibRmVersionMismatch|SYSTEM_DRIVER_MISMATCH|NVRM: API mismatch'
    - 'unsupported display driver / cuda driver combination|forward compatibility was attempted|COMPAT_NOT_SUPPORTED_ON_DEVICE'
    - 'kernel version \S+ does not match DSO version'
    - 'PTX was compiled with an unsupported toolchain|UNSUPPORTED_PTX_VERSION|UnsupportedPtxVersion|Unsupported \.version \S+ current version'
    - 'unsatisfied condition: cuda>='
    - 'was built for NVIDIA Driver Release'
    - 'API call is not supported in the installed CUDA driver|CallRequiresNewerDriver'
    - '(?i)(error|fail).*(cuda|nvidia) driver.{0,30} (is )?(too old|older than)'
  explains: [gpu-not-visible, nccl-failure]
  summary: the node's NVIDIA driver does not fit the CUDA version that the program was built with
  fix: in `environment` or `image`, choose a build for a CUDA no newer than `nvidia-smi` shows on the node; if `nvidia-smi` itself fails, tell the site
  examples:
    - 'RuntimeError: CUDA error: CUDA driver version is insufficient for CUDA runtime version'
    - 'Failed to initialize NVML: Driver/library version mismatch'
    - 'nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.4, please update your driver to a newer version'
    - |
      /env/torch/cuda/__init__.py:138: UserWarning: CUDA initialization: The NVIDIA driver on your system is too old (found version 11040).
      AssertionError: CUDA is not available
- id: cuda-versions-differ
  cause: cuda-driver-mismatch
  match:
    - 'detected CUDA version \(\S+\) mismatches|Installed CUDA version \S+ does not match the version torch'
    - 'Loaded runtime CuDNN library: \S+ but source was compiled with|cuDNN version incompatibility|CUDNN_STATUS_(SUBLIBRARY_)?VERSION_MISMATCH'
    - 'Cuda extensions are being compiled with a version of Cuda that does not match'
    - 'Found (CUDA|cu\w+) version \d+, but JAX was built against|Outdated (CUDA|cu\w+) installation found'
  explains: [gpu-not-visible]
  summary: the CUDA toolkit or cuDNN that is loaded is not the one that the framework was built with
  fix: 'load the matching one in `environment: {modules: [...]}`, or none at all if the packages bring their own'
  examples: ['RuntimeError: The detected CUDA version (12.2) mismatches the version that was used to compile PyTorch (11.8).']
- id: cudnn-unusable
  cause: cuda-driver-mismatch
  weak: true
  match:
    - 'DNN library (initialization failed|is not found)|(FIND|GET) was unable to find an engine to execute'
    - 'cuDNN error: CUDNN_STATUS_(NOT_INITIALIZED|SUBLIBRARY_LOADING_FAILED)|Triton Error \[CUDA\]: device kernel image is invalid'
  summary: a CUDA library could not start; most often the one that is loaded is not the one that the framework was built with
  fix: install the framework with its own CUDA packages, such as `jax[cuda12]`, and keep other CUDA versions out of `modules` and `LD_LIBRARY_PATH`; a full GPU gives this too
  examples: ['XlaRuntimeError: FAILED_PRECONDITION: DNN library initialization failed. Look at the errors above for more details.']
- id: ptxas-unusable
  cause: cuda-driver-mismatch
  weak: true
  match: ['ptxas exited with non-zero error code|Couldn''t find a suitable version of ptxas']
  summary: the CUDA compiler that the framework needs is missing, or is of another version
  fix: install the framework with its own CUDA packages, such as `jax[cuda12]`, and keep other CUDA versions out of `modules` and `PATH`
  examples: ['XlaRuntimeError: INTERNAL: ptxas exited with non-zero error code 256']
- id: driver-suspected
  kind: hint
  cause: cuda-driver-mismatch
  match: ['Possibly insufficient driver version']
  explains: [user-exception, unknown, cuda-driver-mismatch, native-crash]
  summary: the node's NVIDIA driver does not fit the CUDA version that the program was built with
  fix: in `environment` or `image`, choose a build for a CUDA no newer than `nvidia-smi` shows on the node; if `nvidia-smi` itself fails, tell the site
  examples: ["E cuda_dnn.cc:438] Possibly insufficient driver version: 530.30.2\nXlaRuntimeError: FAILED_PRECONDITION: DNN library initialization failed"]
- id: tpu-in-use
  cause: tpu-busy
  match:
    - '(?i)TPU (is )?(already|currently) (in use|being used)|libtpu\.so (is )?already in use'
    - '(?i)(/dev/(accel|vfio)|\bTPU\b|iommu group).*(resource busy|already in use|in use by)'
    - 'libtpu multi-process lockfile|libtpu_lockfile.*(held|another process)'
    - 'open\(/dev/accel\d+\): Operation not permitted'
  unless: ['Address already in use']
  explains: [user-exception, gpu-not-visible, unknown, native-crash]
  summary: another process holds the TPU, which only one can use at a time
  fix: 'end that process (`sudo lsof -w /dev/accel0 /dev/vfio/0` names it), keep `procs_per_node` at 1, and give side processes `JAX_PLATFORMS=cpu`'
  examples:
    - "RuntimeError: Unable to initialize backend 'tpu': ABORTED: The TPU is already in use by process with pid 403."
    - 'RuntimeError: TPU initialization failed: open(/dev/vfio/0): Device or resource busy'
- id: cpu-only-build
  cause: gpu-not-visible
  match: ['Torch not compiled with CUDA enabled', 'PyTorch is not linked with support for cuda', '(?i)(error|fail).*not (compiled|built) with (GPU|CUDA) support', 'GPU Tree Learner was not enabled', 'NVTX functions not installed|Device API (cuda|gpu) is not enabled|Operator \w+ does not support cuda device', 'Could not run ''[\w:.]+'' with arguments from the ''CUDA'' backend\..*(custom build|doesn''t exist for this backend)', 'module ''torch\._C'' has no attribute ''_cuda_\w+''']
  summary: the framework that is installed is a build without GPU support
  fix: name its CUDA build in the file under `environment`, or use an `image` that has one
  examples: ['AssertionError: Torch not compiled with CUDA enabled']
- id: no-gpu
  cause: gpu-not-visible
  match:
    - 'No (CUDA|HIP) GPUs are available|Found no NVIDIA driver|no (CUDA|ROCm)-capable device is detected|CUDA_ERROR_NO_DEVICE|cudaErrorNoDevice'
    - "NVIDIA-SMI has failed because it couldn't communicate|^No devices were found|Failed to initialize NVML: |NVMLError_DriverNotLoaded"
    - 'deserialize object on (a )?CUDA device'
    - 'invalid device ordinal|CUDA_ERROR_INVALID_DEVICE\b|Invalid device id\b|Invalid CUDA .*device.* requested'
    - 'CUDA-capable devices? ?(\(s\))? ?(is/are|are|is) busy or unavailable|CUDA driver initialization failed|CUDA unknown error|system not yet initialized'
    - 'No supported gpu backend found|GPUAccelerator can not run|CUDAAccelerator.? can ?not run|But your machine only has|no GPUs are available'
    - 'only supported with GPUs, no GPUs found|No visible GPU devices|Unknown backend:? .?(gpu|cuda)|no platforms that are instances of gpu'
    - "RuntimeError: (Unable to initialize backend|Backend) '(cuda|gpu|rocm)'"
    - 'could not select device driver .*gpu|nvidia-container-cli: (initialization|device) error|unresolvable CDI devices|unknown or invalid runtime name: nvidia'
    - 'explicitly assigned to /device:GPU:\d+ but available devices|Could not satisfy (explicit )?device specification .*GPU'
    - 'No (jellyfish|TPU) devices? found'
    - 'RuntimeError: Failed to infer device type|Must have at least one device|cannot (access|open) .?/dev/nvidia'
    - 'However,? this machine only has|No matching devices found for ''/?device:(TPU|GPU)|(Torch|PyTorch) is not able to use GPU'
    - 'Total available GPUs [\d.]+ is less than|number of required GPUs exceeds|is larger than the number of available GPUs|No available node types can fulfill resource request.*GPU'
    - 'Unable to initialize backend ''tpu''.*(No (ba16c7433|jellyfish) device|No TPU)'
  unless: ['(?i)(use|using|run(ning)? on|fall\w* back to) (the )?CPU\b.{0,10}$']
  explains: [nccl-failure]
  summary: the program wants a GPU that it cannot see
  fix: 'ask for enough with `resources: {accelerators: N}` or `--gpus N`, and leave `CUDA_VISIBLE_DEVICES` as it is given'
  examples:
    - 'RuntimeError: No CUDA GPUs are available'
    - 'RuntimeError: CUDA error: invalid device ordinal'
    - 'docker: Error response from daemon: could not select device driver "" with capabilities: [[gpu]].'
    - 'lightning.fabric.utilities.exceptions.MisconfigurationException: No supported gpu backend found!'
    - 'InvalidArgumentError: No matching devices found for ''/device:TPU_SYSTEM:0'''
- id: gpu-required
  cause: gpu-not-visible
  weak: true
  match:
    - '(?i)(error|exception|fatal|exit|abort).*\b(cuda|gpus?)( devices?)? (is |are |was )?(not available|unavailable|not found|not detected|required)'
    - '(?i)(error|exception|fatal|exit|abort).*\bno (usable |visible |available )?(cuda|gpu)s?( devices?)? (is |are |was |were )?(found|available|detected|visible)'
    - '(?i)(error|exception|fatal).*(requires a (cuda |cuda-capable )?gpu|(expected|need) at least \w+ gpu|not enough gpus?\b|can only be used on (CUDA|GPU|NPU)|torch\.cuda\.is_available\(\))'
    - '(?i)(error|exception|fatal).*((needs?|requires?|requested|expected) \d+ GPUs?\b.*\b(but|found|only|got)|requires CUDA\W*$|(could not|cannot|unable to|failed to) (find|detect) (a |any )?(cuda |nvidia )?(gpu|cuda device))'
    - '(?i)(error|exception|fatal).*\b(no|not enough|insufficient|zero) (available |visible |usable |supported |nvidia )?(cuda devices?|gpu devices?|gpus)\b'
    - '(?i)(error|exception|fatal).*((unable to|could not|cannot|failed to) (initiali[sz]e|use|access|find) any (cuda |nvidia )?(gpus?|cuda devices?)|\b(needs?|requires?|must have) (an? |at least one )(nvidia |cuda )?gpu\b)'
    - 'cuda runtime error \((30|38|100|999)\)'
    - 'CUDA failed with error unknown error'
  summary: the program wants a GPU that it cannot see
  fix: 'ask for one with `resources: {accelerators: 1}` or `--gpus 1`'
  examples:
    - 'AssertionError: CUDA is not available'
    - 'RuntimeError: No GPU found'
    - 'SystemError: GPU device not found'
    - 'AssertionError: This machine has no cuda devices!'
    - 'AssertionError: Not enough CUDA devices to support n_devices 2'
    - 'RuntimeError: cuda runtime error (999) : unknown error at THCGeneral.cpp:47'
- id: gpu-asserted
  cause: gpu-not-visible
  weak: true
  match: ['^AssertionError', '^IndexError: list index out of range']
  after: ['assert (torch\.cuda\.(is_available|device_count)\(\)|.*list_physical_devices\(.GPU)', 'set_(memory_growth|visible_devices)\(\w+\[0\]']
  summary: the script expects a GPU, and sees none
  fix: 'ask for one with `resources: {accelerators: 1}` or `--gpus 1`'
  examples: ["    assert torch.cuda.is_available()\nAssertionError"]
