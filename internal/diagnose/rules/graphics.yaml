# Displays, OpenGL and Vulkan.

- id: gl-library-clash
  cause: opengl-unavailable
  match:
    - '\.singularity\.d/libs/lib(GL|EGL|OpenGL|GLX|GLdispatch|GLES)\w*\.so.*(undefined symbol|not found)'
    - 'GLIBC_[\d.]+. not found \(required by /\.singularity\.d/libs/lib(GL|EGL|OpenGL)'
    - 'undefined symbol: _+gl(api_tls_Current|Dispatch)'
  explains: [no-display]
  summary: the host's OpenGL libraries, which `--nv` binds into the container, clash with the image's
  fix: 'set `display: virtual`, which hides them and keeps CUDA, or use an image as new as the host''s system'
  examples: ["ImportError: /lib/libc.so.6: version `GLIBC_2.34' not found (required by /.singularity.d/libs/libGLX.so.0)"]
- id: no-display
  cause: no-display
  match:
    - "(?i)(cannot|can't|could ?not|couldn't|unable to|failed to) (open|connect to) (the |an? )?(X11 |X )?(display|X server)"
    - 'no display name and no \$DISPLAY|NoSuchDisplayException|Cannot connect to "(None|:\d*|)"|Xlib\.error\.Display(Name|Connection)Error'
    - "(?i)DISPLAY.? (environment variable |variable )?(is )?(missing|not set|unset|not defined|undefined)|KeyError: 'DISPLAY'|No X11 DISPLAY variable"
    - 'java\.awt\.HeadlessException|unable to open connection to X11 display|unable to start (device X11|png\(\) device)'
    - 'No available video device|pygame\.error: (x11 not available|video system not initialized)'
    - "Cannot load backend '\\w+' which requires .* 'headless' is currently running"
    - 'Missing X server or \$DISPLAY|Invalid DISPLAY variable|Unable to access the X Display|bad X server connection|Xvfb failed to start|X11 connection rejected'
    - 'fatal IO error \d+ .* on X server|X connection to \S+ broken|The X11 connection broke'
  explains: [opengl-unavailable, native-crash]
  summary: the program wants a display, and the job has none
  fix: 'set `display: virtual`, or `display: egl` for a simulator that renders without one; for plots alone, `envs: {MPLBACKEND: Agg}`'
  examples:
    - 'Error: unable to open display localhost:10.0'
    - 'qt.qpa.xcb: could not connect to display'
    - 'pyglet.canvas.xlib.NoSuchDisplayException: Cannot connect to "None"'
    - |
      glfw/__init__.py:916: GLFWError: (65544) b'X11: The DISPLAY environment variable is missing'
      mujoco.FatalError: gladLoadGL error
- id: no-opengl
  cause: opengl-unavailable
  match:
    - 'libGL error: (failed to (load driver|create)|MESA-LOADER|unable to load)|MESA-LOADER: failed to open'
    - 'Cannot initialize a (headless )?EGL|EGL_(NOT_INITIALIZED|BAD_\w+)|EGLError\b|egl(Initialize|GetDisplay|CreateContext|MakeCurrent)\w*(\(\))? (failed|returned)'
    - "(?i)(cannot|can't|could ?not|couldn't|unable to|failed to) (initiali[sz]e|create|load|make|find|get|detect|obtain) (an? |the |any )?(valid |suitable |headless |offscreen )?(Open ?GL|GLX|EGL|OSMesa|GLEW|GL)\\b"
    - 'gladLoadGL error|GLEW init(i)?ali[sz]ation error|an OpenGL platform library has not been loaded|No OpenGL backend|Default framebuffer is not complete|Offscreen framebuffer is not complete'
    - "'NoneType' object has no attribute '(glGetError|eglQueryString|eglGetCurrentContext)'|NullFunctionError|OpenGL\\.error\\.GLError"
    - 'GLXBad(Context|FBConfig|Drawable)|extension "GLX" missing|GLX (extension|is) not (found|supported|available)|GLX: (Failed to|No GLXFBConfigs)|find RGB GLX visual|Major opcode of failed request: .*GLX'
    - 'Could not find a usable pixel format|pyglet\.(gl\.)?\w*\.?(ContextException|NoSuchConfigException)|Library "(GLU?|EGL)" not found|Error occurred while running `from pyglet\.gl import'
    - "Cannot use (EGL|OSMesa) rendering platform|invalid value for environment variable MUJOCO_GL|cannot import name 'OSMesa\\w+'|unable to find (CUDA device \\d+ among|EGL device)"
    - '(?i:OpenGL (version )?[\d.]+ or (higher|later|newer) (is )?required)'
    - '''\w+Platform'' object has no attribute ''(EGL|OSMesa)''|cannot retrieve OpenGL version|(?i:no (suitable |available )?EGL (devices?|display))'
    - '(OSMesa|EGL|GLX): (Failed to|Library not found|\S+ contexts not supported)'
  summary: the program cannot get a working OpenGL
  fix: 'set `display: egl`, or `display: virtual` for software rendering; with an `image`, Mesa (libgl1-mesa-dri, libegl1) must be in it'
  examples:
    - 'libGL error: failed to load driver: swrast'
    - "AttributeError: 'NoneType' object has no attribute 'eglQueryString'"
    - 'RuntimeError: Failed to initialize OpenGL'
    - "ImportError: ('Unable to load EGL library', 'EGL: cannot open shared object file: No such file or directory', 'EGL', None)"
    - 'RuntimeError: [Open3D ERROR] GLFW Error: OSMesa: Failed to create context'
- id: no-vulkan
  cause: vulkan-unavailable
  match:
    - 'ErrorIncompatibleDriver|ERROR_INCOMPATIBLE_DRIVER|vk::[\w:]+: Error(InitializationFailed|ExtensionNotPresent|FeatureNotPresent|LayerNotPresent)'
    - 'VK_ERROR_(INITIALIZATION_FAILED|EXTENSION_NOT_PRESENT)|vk(CreateInstance|CreateDevice|Enumerate\w+) failed|enumeratePhysicalDevices: Error'
    - '(?i)failed to find a (supported physical|rendering) device|cannot find a suitable rendering device|Failed to create any GPU devices'
    - '(?i)(cannot|could not|unable to|failed to) (initiali[sz]e|create|load|find) (an? |the |any )?(suitable |compatible )?vulkan|\bno vulkan (devices?|drivers?|extensions)|vulkan is (not (available|supported)|incompatible)'
    - 'libvulkan\.so[\d.]*: cannot open shared|Some required Vulkan extension is not present|Your GPU driver does not support Vulkan'
  explains: [native-crash, no-display, shared-library-missing]
  summary: the renderer finds no GPU that Vulkan can use
  fix: 'ask for a GPU; install Vulkan''s loader (libvulkan1), and point `VK_ICD_FILENAMES` under `envs` at nvidia_icd.json. If the node has no such file or no libGLX_nvidia, ask the site for the driver''s graphics part'
  examples:
    - 'RuntimeError: vk::Instance::enumeratePhysicalDevices: ErrorInitializationFailed'
    - 'RuntimeError: vk::PhysicalDevice::createDeviceUnique: ErrorExtensionNotPresent'
    - 'RuntimeError: failed to find a rendering device'
    - "UserWarning: Failed to find Vulkan ICD file.\nSegmentation fault (core dumped)"
  counterexamples: ['| Driver Version: 550.100 | Graphics API: Vulkan']
- id: vulkan-complains
  kind: symptom
  cause: vulkan-unavailable
  weak: true
  match: ['(Error|Exception): .*\b(Vulkan|vk::\w+)', 'vk::[\w:]+: ErrorDeviceLost|VkResult: ERROR_DEVICE_LOST']
  explains: [native-crash]
  summary: Vulkan does not work with this node's GPU and driver
  fix: 'use a driver and a GPU that the simulator supports, and render fewer or smaller cameras; `vulkaninfo --summary` in `sortie shell` shows what Vulkan sees'
  examples: ['RuntimeError: vk::Device::waitForFences: ErrorDeviceLost']
- id: no-window
  cause: no-display
  weak: true
  match:
    - 'Could not load the Qt platform plugin "xcb"|no Qt platform plugin could be initialized'
    - '(?i)(failed to|could not) (initialize GLFW|(open|create) (a |the )?(GLFW )?window)'
    - 'The GLFW library is not initialized'
    - 'Error in initializing framework for opening graphical display'
    - 'Failed to acquire IWindowing interface|GLFW initiali[sz]ation failed'
  summary: the program cannot open a window
  fix: 'set `display: virtual`; a Qt program that needs no window runs with `envs: {QT_QPA_PLATFORM: offscreen}`'
  examples: ['This application failed to start because no Qt platform plugin could be initialized.']
- id: window-is-none
  cause: no-display
  weak: true
  match: ['''NoneType'' object has no attribute']
  after: ['Failed to (initialize GLFW|create window)']
  summary: the program cannot open a window
  fix: 'set `display: virtual`; a Qt program that needs no window runs with `envs: {QT_QPA_PLATFORM: offscreen}`'
  examples: ["[Open3D WARNING] Failed to initialize GLFW\nAttributeError: 'NoneType' object has no attribute 'point_size'"]
