# Values that stop being finite, and bad values in a GPU's kernels.

- id: loss-scale-exhausted
  cause: nan-loss
  match: ['loss scale already at minimum|Minimum loss scale reached']
  summary: the gradients overflow in fp16, however far the loss is scaled down
  fix: train in bf16 or fp32; if it still diverges, lower the learning rate
  examples: ['Exception: Current loss scale already at minimum - cannot decrease scale anymore. Exiting run.']
- id: not-finite
  cause: nan-loss
  match:
    - 'probability tensor contains either|normal expects all elements of std >= 0|Function ''\w+'' returned nan values|invalid value \((nan|inf)\) encountered in'
    - 'The parameter (loc|scale|logits|probs) has invalid values|Expected parameter \w+ .*(Real|Simplex|GreaterThan\w*)\(.*but found invalid values'
    - 'for gradients from `parameters` is non-finite|Tensor had (NaN|Inf) values|NanLossDuringTrainingError|Invalid loss, terminating training|Nan, Inf or huge value in Q'
    - '(?i)(error|exception|fatal)\b.*\b(nans?|infinite|non-?finite)( or \w+)?( values?)? (detected |found |encountered )?(in |for )?(the |local |training )*(loss|gradients?|grad norm|logits|latents|activations|weights|forward)'
    - '(?i)(error|exception|fatal)\b.*\b(loss|gradients?|grad.norm|logits)( value)? (is|are|was|became|becomes?|contains?|has) (nans?|inf|infinite|non-?finite|not finite)\b'
    - '(?i)\bloss is (nan|inf), stopping training|(training|model) (has )?diverged( with|[.!])|(aborting|stopping|terminat\w+|exiting).{0,30}(due to|because of) (a )?nan'
    - 'Error in optim\(.*(non-finite|is not finite|needs finite values)|initial value in ''vmmin'' is not finite|L-BFGS-B needs finite values|NA/NaN gradient evaluation'
  explains: [cuda-assert]
  summary: &diverged the training diverged; its loss, or what that is computed from, is no longer a finite number
  fix: &stabilise lower the learning rate, clip the gradients, use bf16 or fp32 in place of fp16, and check the data and rewards for NaN or infinite values
  examples:
    - 'RuntimeError: probability tensor contains either `inf`, `nan` or element < 0'
    - 'ValueError: Expected parameter loc (Tensor of shape (4, 8)) of distribution Normal() to satisfy the constraint Real(), but found invalid values:'
    - "  File \"train.py\", line 4, in <module>\nValueError: nan loss encountered"
    - "  File \"train.py\", line 4, in <module>\nFloatingPointError: Loss became infinite or NaN at iteration=12!"
  counterexamples: ['WARNING: NaN or Inf found in input tensor.', '[INFO] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 65536, reducing to 32768']
- id: error-after-nan
  cause: nan-loss
  weak: true
  match: ['(?i)(error|exception)\b.*\b(nans?|infs?|infinity|finite)\b']
  after: [&nan-loss '(?i)loss(["'']?[ :=|]{1,4}| is )(tensor\()?-?(nan|inf)\b']
  summary: *diverged
  fix: *stabilise
  examples: ["epoch 3 val_loss nan\n  File \"train.py\", line 4, in <module>\nValueError: Input contains NaN."]
  counterexamples: ["epoch 3 loss 0.2\nValueError: Input contains NaN."]
- id: nan-printed
  kind: hint
  cause: nan-loss
  match: [*nan-loss]
  unless: ['(?i)(best|min|lowest|val|valid|validation|eval|test)\W?_?loss["'']?[ :=|]{1,4}(nan|inf)']
  not_after: ['^\s+File "'] # There it is an exception's own message.
  explains: [unknown, nan-loss]
  summary: *diverged
  fix: *stabilise
  examples: ["step 40 loss: nan\nsrun: error: n1: task 0: Exited with exit code 1"]
  counterexamples: ["step 1 loss: nan\nstep 2 loss: 2.5\nstep 3 loss: 2.4", "epoch 1 best_loss: inf\n+ exit 1"]

- id: device-assert
  cause: cuda-assert
  match:
    - 'thread: \[[\d,]+\] Assertion `(?P<check>.+)` failed'
    - 'device-side assert triggered|cudaErrorAssert|CUDA_ERROR_ASSERT'
  explains: [nccl-failure]
  summary: 'a GPU kernel met a bad value: ${check:-an index or a label is probably out of range}'
  fix: 'check labels, token ids and sequence lengths against the sizes of the model; `envs: {CUDA_LAUNCH_BLOCKING: 1}` shows the true line'
  examples:
    - 'Loss.cu:250: nll_loss_forward: block: [0,0,0], thread: [4,0,0] Assertion `t >= 0 && t < n_classes` failed.'
    - 'RuntimeError: CUDA error: device-side assert triggered'
  counterexamples: ['Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.']
- id: device-fault
  cause: cuda-assert
  weak: true
  match: ['an illegal memory access was encountered|CUDA_ERROR_ILLEGAL_ADDRESS|cudaErrorIllegalAddress|CUDA error: (misaligned address|an illegal instruction)|Memory access fault by GPU']
  explains: [nccl-failure]
  summary: a GPU kernel used memory that is not its own
  fix: '`envs: {CUDA_LAUNCH_BLOCKING: 1}` shows the true line; check the indices there, try a smaller batch, and turn off or upgrade a fused kernel that is at work'
  examples: ['RuntimeError: CUDA error: an illegal memory access was encountered']
