# Connections between a job's processes, and to the world.

- id: port-taken
  cause: port-in-use
  match:
    - '(?i)(\]:|\d:|:::|localhost:|port:? ?|'', )(?P<port>\d{2,5})\b.*address already in use'
    - '(?i)address already in use|EADDRINUSE|port is already allocated'
    - '(?i)\bport:? (?P<port>\d+),? (is |was |it was )?(already )?(in use|taken|occupied)'
    - 'could not bind to port (?P<port>\d+)|Failed to bind to address \S*:(?P<port>\d+)|Cannot find empty port in range|Could not start gRPC server'
    - 'port (?P<port>\d+) cannot be opened|Only one usage of each socket address'
    - 'on port .(?P<port>\d+)., but another process is utilizing|UnityWorkerInUseException|Ray is trying to start at .* already running|failed to listen on any local network address'
  unless: ['(?i)trying (another|the next|port|\d)|instead']
  explains: [rendezvous-failed]
  summary: 'port ${port:-of the job} is taken, by another job on the node or by a process left from an earlier one'
  fix: 'use the port that sortie reserves: `$MASTER_PORT` with `framework: torch`, or the one in `$SORTIE_<ROLE>_ADDR`'
  examples:
    - 'RuntimeError: The server socket has failed to bind to [::]:29500 (errno: 98 - Address already in use).'
    - 'OSError: [Errno 98] Address already in use'
    - 'ERROR: TensorBoard could not bind to port 6006, it was already in use'
- id: certificate-refused
  cause: tls-certificates
  match:
    - '(?i)certificate[ _]verif(y|ication)[ _]failed|SSLCertVerificationError'
    - '(?i)unable to get local issuer certificate|self.signed certificate in certificate chain|SSL certificate problem'
    - 'x509: (certificate|failed to load system roots)|tls: failed to verify certificate|invalid peer certificate|PKIX path (building|validation) failed'
    - 'Could not find a suitable TLS CA certificate bundle|error setting certificate (verify locations|file)|Problem with the SSL CA cert'
    - "cannot verify \\S+ certificate|certificate of \\S+ is not trusted|Peer('s)? [Cc]ertificate (issuer|cannot be authenticated)|SSL peer certificate or SSH remote key was not OK"
    - 'CondaSSLError|problem confirming the ssl certificate'
    - '(?i)certificate (of \S+ )?has expired|unable to verify the first certificate|no alternative certificate subject name|SSLError.*hostname .* doesn''t match'
  explains: [no-network, package-build-failed, python-version-conflict, image-pull-failed, r-package-missing]
  summary: a server's certificate cannot be verified with the authorities that the job knows
  fix: point `SSL_CERT_FILE`, `REQUESTS_CA_BUNDLE` and `PIP_CERT` under `envs` at the site's CA bundle; in a container, sortie puts the host's at `$SSL_CERT_FILE`
  examples:
    - 'curl: (60) SSL certificate problem: unable to get local issuer certificate'
    - 'OSError: Could not find a suitable TLS CA certificate bundle, invalid path: /etc/pki/tls/certs/ca-bundle.crt'
    - |
      WARNING: Retrying (Retry(total=0)) after connection broken by 'SSLError(SSLCertVerificationError(1, '[SSL: CERTIFICATE_VERIFY_FAILED]'))': /simple/gym/
      ERROR: No matching distribution found for gym
- id: rendezvous-unset
  cause: rendezvous-failed
  match: ['environment variable (?P<variable>\w+) expected, but not set', 'coordinator_address should be defined', 'Could not find any running Ray instance']
  summary: 'the processes were not told where to meet: ${variable:-the address} is not set'
  fix: 'set `framework: torch`, `jax`, `tensorflow` or `ray`'
  examples: ['ValueError: Error initializing torch.distributed using env:// rendezvous: environment variable MASTER_ADDR expected, but not set']
- id: no-route-to-peer
  cause: rendezvous-failed
  match: ['Gloo connectFullMesh failed', 'gloo/transport/tcp/device\.cc.*(Unable to find (address|interface)|ifa != nullptr)']
  summary: the processes cannot connect to each other over the interface that they chose
  fix: name an interface that all nodes share in `GLOO_SOCKET_IFNAME` under `envs`
  examples: ['RuntimeError: Gloo connectFullMesh failed with [pair.cc:144] no error']
- id: unreachable
  cause: no-network
  match:
    - '(?i)network is unreachable|temporary failure (in name resolution|resolving)|name or service not known|nodename nor servname|getaddrinfo (failed|ENOTFOUND|EAI_AGAIN)|No address associated with hostname'
    - "(?i)(could not|couldn't|unable to|cannot|failed to) resolve (host|proxy|')|NameResolutionError|UnknownHostException|dns error: |dial tcp: lookup "
    - 'urlopen error \[Errno (101|99|-2|-3)\]|Tunnel connection failed|(Cannot|Unable to) connect to proxy|CONNECT tunnel failed'
  unless: ['(?i)c10d|NCCL|gloo|TCPStore|ssh: |Dist\w+Error']
  not_after: ['init_process_group|TCPStore|rendezvous', 'NCCL error|nccl\w+Error']
  explains: [package-build-failed, python-version-conflict, r-package-missing]
  summary: the job cannot reach the internet, as is usual on compute nodes
  fix: fetch models and data under `download`, which runs on the login node, and list packages under `environment`; set `WANDB_MODE` to offline, or the site's `https_proxy`, under `envs`
  examples:
    - 'urllib.error.URLError: <urlopen error [Errno -3] Temporary failure in name resolution>'
    - "fatal: unable to access 'https://example.org/a.git/': Could not resolve host: example.org"
    - |
      WARNING: Retrying (Retry(total=0)) after connection broken by 'NewConnectionError(': Failed to establish a new connection: [Errno 101] Network is unreachable')': /simple/gym/
      ERROR: Could not find a version that satisfies the requirement gym (from versions: none)
- id: download-failed
  cause: no-network
  weak: true
  match:
    - 'HTTPS?ConnectionPool\(host=.*(Max retries exceeded|timed out)|Failed to establish a new connection|ConnectTimeoutError|httpx\.Connect(Error|Timeout)'
    - "[Ww]e couldn't connect to '|LocalEntryNotFoundError|ConnectionError: Couldn't reach|OfflineModeIsEnabled"
    - 'urlopen error (\[Errno (110|111|113)\]|timed out)|URL fetch failure on .*(timed out|Errno)'
    - 'HTTP 000 CONNECTION FAILED|Could not connect to the endpoint URL|Connect timeout on endpoint URL'
    - "Failed to connect to \\S+ port (443|80)\\b|connect to host \\S+ port \\d+: (Connection timed out|No route|Network is)|Cannot connect to host \\S+:443|Connecting to \\S+.*:(443|80)\\.\\.\\. failed"
    - "unable to access index for repository|cannot open URL '|Timeout was reached: |dial tcp \\S+:443: (i/o timeout|connect: )"
    - 'wandb.*(Run initialization has timed out|Network error.*timed out)'
    - 'error sending request for url|exceptions\.(ConnectTimeout|ProxyError)|Connection to \S+ timed out\. \(connect|Could not connect to \S+:(443|80)\b|dial tcp \S+ i/o timeout'
    - '(?i)(error|exception|fatal).*(connection error, and we cannot find|(check|make sure) (that )?your (internet|network) connection|no internet (connection|access))'
    - 'urlopen error \[(WinError|Errno) (100\d\d|11001|60|61|8)\]|\[Errno socket error\]'
    - 'Remote end closed connection without response'
  unless: ['localhost|127\.0\.0\.1|0\.0\.0\.0', 'too many \d+ error responses|HTTP status was']
  explains: [package-build-failed, python-version-conflict, r-package-missing]
  summary: a download could not reach its server; compute nodes often have no internet
  fix: fetch models and data under `download`, which runs on the login node, and list packages under `environment`; set `WANDB_MODE` to offline, or the site's `https_proxy`, under `envs`
  examples:
    - "OSError: We couldn't connect to 'https://example.org' to load this file"
    - 'CondaHTTPError: HTTP 000 CONNECTION FAILED for url <https://example.org/repodata.json>'
    - 'ValueError: Connection error, and we cannot find the requested files in the cached path.'
    - 'http.client.RemoteDisconnected: Remote end closed connection without response'
  counterexamples: ["ConnectionError: HTTPConnectionPool(host='localhost', port=8097): Max retries exceeded with url: /env"]
- id: rendezvous
  kind: symptom
  cause: rendezvous-failed
  match:
    - 'Rendezvous(Connection|Timeout|State)Error|DistStoreError'
    - 'client socket has (timed out|failed to connect)|Error: connect\(\) timed out|RuntimeError: Socket Timeout|TCP client failed to connect'
    - 'Timed out (initializing process group|after \d+ seconds waiting for clients)'
    - 'DistNetworkError.*(timed out|[Cc]onnection refused|No route|not known|unreachable)'
    - '(?i)(DEADLINE_EXCEEDED|deadline exceeded|timed out).*(coordinat|barrier|RegisterTask)|(coordination service|distributed service|coordinator|barrier).*(DEADLINE_EXCEEDED|deadline exceeded|timed out)'
    - '(Failed to|Unable to|[Cc]ould not) connect to (the )?(GCS|Ray cluster|distributed JAX controller|coordinat\w+)|Could not read .* from GCS|Timed out while (waiting for GCS|starting actors)'
    - '(UNAVAILABLE|UnavailableError).*(failed to connect to all addresses|Connect Failed|OS Error)|CreateSession still waiting for response from worker'
    - '(ORTE|PRTE) was unable to reliably start one or more daemons|Timed out waiting for all tasks to start|Horovod was unable to connect'
    - 'did not join the Ray cluster within|cannot reach the leader'
    - 'retrieving ncclUniqueId from.*(Timeout|timeout|timed out)'
    - 'Failed to meet rendezvous|Stop_waiting response is expected'
    - 'daemon was unable to complete a TCP connection|btl_tcp\w*\.c:.*connect\(\) to \S+ failed|Launching horovod\w* task function was not successful|Unable to find a set of common task-to-task|(ORTE|PRTE) does not know how to route'
  unless: ['ncclUniqueId.*(reset by peer|Broken pipe)', '(?i)shutdown barrier|monitoredBarrier|Watchdog']
  summary: the job's processes did not all find each other
  fix: let `framework` set the address, port and ranks, check that `num_nodes` and `procs_per_node` give the size that the script expects, and read the first process's log
  examples:
    - 'torch.distributed.DistStoreError: Timed out after 901 seconds waiting for clients. 1/2 clients joined.'
    - 'XlaRuntimeError: DEADLINE_EXCEEDED: Barrier timed out. Barrier_id: PjRT_Client_Connect'
    - 'ConnectionError: Failed to connect to GCS at address 192.0.2.1:6379'
    - 'Exception in device=TPU:3: mesh_service.cc:243 : Failed to meet rendezvous ''init'': Socket closed (14)'
    - 'A process or daemon was unable to complete a TCP connection'
- id: rendezvous-socket
  kind: symptom
  cause: rendezvous-failed
  match: ['(Error|error)\b.*(Connection refused|Connection timed out|Socket Timeout|No route to host|[Nn]ame or service not known|Network is unreachable|failure in name resolution|wait timeout after)']
  after: ['init_process_group|TCPStore|rendezvous|distributed\.initialize|c10d']
  unless: ['NCCL']
  summary: a process could not reach the one at which all meet
  fix: let `framework` set the address and port, and read the first process's log
  examples: ["    store = TCPStore(host, port)\nRuntimeError: Connection refused"]
- id: collective-timeout
  kind: symptom
  cause: nccl-failure
  match:
    - 'Watchdog caught collective operation timeout|NCCL operations have failed or timed out|watchdog got stuck|Timeout at NCCL work'
    - 'Timed out waiting \d+ms for (recv|send) operation|failed to pass monitoredBarrier|Detected mismatch between collectives'
  summary: some ranks waited for a collective operation that another never joined
  fix: 'make every rank run the same collectives, and look for one that is slow or has died; `envs: {NCCL_DEBUG: INFO}` says more'
  examples: ['[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1, OpType=BROADCAST)']
- id: nccl-error
  kind: symptom
  cause: nccl-failure
  match:
    - '(?i)\b[NR]CCL error\b|NCCL (communicator was aborted|failure)|NCCL operation .*failed'
    - 'nccl(System|Internal|UnhandledCuda|Remote)Error|ncclInvalid(Usage|Argument)|NCCL_ERROR_\w+|nccl[A-Z]\w+ failed: '
    - 'DistBackendError|Duplicate GPU detected'
    - 'NCCL WARN (NET/|Bootstrap|socket|Call to|Cuda failure)'
    - 'NCCL: (unhandled|internal|invalid|remote)'
  unless: ['(?i)CUDA error: (device-side assert|an illegal)', 'terminate called after']
  summary: NCCL could not pass data between the GPUs
  fix: 'run with `envs: {NCCL_DEBUG: INFO}`; set `NCCL_SOCKET_IFNAME` if it picks the wrong interface, and give each rank a GPU of its own'
  examples:
    - 'torch.distributed.DistBackendError: NCCL error in: ProcessGroupNCCL.cpp:1275, internal error, NCCL version 2.14.3'
    - 'ncclSystemError: System call (e.g. socket, malloc) or external library call failed or device error.'
