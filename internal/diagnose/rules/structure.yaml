# The shape of logs: prefixes, levels, tracebacks and signs of progress.
# Rules for causes seldom anchor their patterns, so they work behind a prefix that is not known here.

- id: rank-prefix
  kind: prefix
  match:
    - '\[(?i:rank|default|worker|node|trainer|gpu|proc|process)[ _:=-]?\d+(/\d+)?\]:? ?'
    - ' *\d+: '
    - '\[[\w.-]+:\d+\]:? ?'
    - '\[\d+,[\w:.-]+\] ?<std(out|err)>: ?'
    - '\[\d+\]( ?<std(out|err)>:)? '
    - '[a-z][\w-]*/\d+:? '
    - '[a-z][a-z-]*\d[\w.-]*: '
    - '(\d{1,3}\.){3}\d{1,3}: '
  examples: ['[rank3]: x', ' 12: x', '[node07:1]:x', '[1,0]<stderr>:x', 'actor/283 x', 'node-12: x', '192.0.2.7: x']
- id: ray-prefix
  kind: prefix
  match: ['\([^()]*\b(pid|rank)=\d+[^()]*\) ', '\((raylet|autoscaler)[^()]*\) ']
  examples: ['(RayTrainWorker pid=411, ip=192.0.2.4) x', '(raylet) x']
- id: time-prefix
  kind: prefix
  match:
    - '\[?\d{4}[-/]\d\d[-/]\d\d[T _]\d\d:\d\d:\d\d([.,]\d+)?(Z| ?[+-]\d\d:?\d\d| UTC)?\]?:?( -| \|)? ?'
    - '\[?\d\d/\d\d(/\d{2,4})? \d\d:\d\d:\d\d([.,]\d+)?\]?:?( -)? '
    - '\[?\d\d:\d\d:\d\d([.,]\d+)?\]?:? '
    - '\[?([A-Z][a-z]{2} )?[A-Z][a-z]{2} +\d+ \d\d:\d\d:\d\d( [A-Z]{3,4})?( \d{4})?\]?:? '
    - '\[ *\d+\.\d+\] '
  examples: ['2024-05-02T09:09:37.12Z x', '[2024-02-01 12:00:41,118] x', '10/05/2023 09:01:44 - x', '[ 812.44] x']
- id: glog-prefix
  kind: prefix
  match:
    - '[IWEF]\d{4} \d\d:\d\d:\d\d\.\d+ +\d+ [^ \]]+\] '
    - '[IWEF] \d\d-\d\d \d\d:\d\d:\d\d \S+:\d+\] '
    - '(DEBUG|INFO|WARNING|ERROR) \d\d-\d\d \d\d:\d\d:\d\d \[?[\w./]+:\d+\] '
  examples:
    - 'I0501 15:54:40.100211 140112 actor.py:70] x'
    - 'ERROR 09-28 15:47:24 [core.py:718] x'
- id: cloud-logging-prefix
  kind: prefix
  match:
    - '(DEFAULT|DEBUG|INFO|WARNING|ERROR|CRITICAL) +\d{4}-\d\d-\d\d[T ][\d:.]+(Z| [+-]\d{4}) +(service +(\d+ )?)?'
    - '((master|worker|ps|chief|evaluator)-replica-\d+|workerpool\d+-\d+) (\d+ )?'
  examples: ['ERROR 2020-04-30 15:37:46 -0700 worker-replica-14 1 x', 'master-replica-0 x']
- id: relayed-prefix
  kind: prefix
  match: ['\[INFO\] '] # A front end logs all that its child prints, tracebacks too, at this level.
  examples: ['[INFO] x']
- id: knitr-prefix
  kind: prefix
  match: ['#> ']
  examples: ['#> x']
- id: container-prefix
  kind: prefix
  match: ['#\d+ \d+\.\d+ ', 'Step #\d+: ', '[\w.]+-algo-\d[\w-]* +\| ', '\[pod/[^\]]+\] ', '[\w.-]+[-_]\d+ +\| ', 'std(out|err) [FP] ', '\{.*?"(message|msg|textPayload|log)": ?"']
  examples: ['#8 12.41 x', '[pod/train-0/main] x', 'trainer-1  | x', 'stderr F x', '{"severity": "ERROR", "textPayload": "x"}']

- id: warning-level
  kind: warning
  match:
    - '\bWARN(ING)?\b'
    - '\b\w*Warning(:| in | message)'
    - '(^|[\s:\[(])warn(ing)?[:\])]'
    - '(^|[\s:\[])W(\d{3,4} | \d{4}-| [\w/.]+:\d+\]|: )'
    - '(?i)level"?[=:] ?"?warn'
    - '\[Warning\]'
  unless:
    - 'In addition: Warning'
    - 'Gtk-WARNING.*cannot open display'
    - '\b(ERROR|FATAL)\b.*(?i:warning)'
    - '(^|: )(\w+\.)*\w+Error: .*(?i:warning)'
    - '=WARN\b'
  examples:
    - 'WARNING: could not read the cache: Permission denied'
    - "/proj/io.py:3: UserWarning: No module named 'apex'"
    - 'W0913 15:20:30.101000 4100 cache.py:7] No such file or directory: stats.json'
- id: info-level
  kind: warning
  match: ['\b(INFO|DEBUG)( *[:|\]]| +- | +\[| [a-zA-Z])', '(^|[\s:\[])I(\d{4} | [\w/.]+:\d+\])', '(?i)level"?[=:] ?"?(info|debug)']
  unless:
    - '\b(ERROR|FATAL)\b'
    - '(INFO|DEBUG)\W+(\w+\.)*\w+(Error|Exception): '
    - '=(INFO|DEBUG)\b'
    - '\w(Error|Exception): .*\b(INFO|DEBUG)\b'
  examples: ["INFO:root:No module named 'xformers'"]
- id: tolerated
  kind: warning
  match:
    - '(?i)\b(retrying|will retry|trying again|will try again|retry (in|after) \d|retry \d+ ?(/|of) ?\d)'
    - '(?i)\b(falling back|falls? back to|fallback to|continuing|proceeding with(out)?|non-?fatal|not fatal|(safe to|safely|can) (be )?ignore|starting (from scratch|fresh))'
    - '(?i)[,;.(-] ?(so )?(skipping|skipped|ignoring|ignored|disabling)\b|(^|\] |: )(skipping|ignoring) '
    - '(?i)[,;.] (using|will use|trying) .{1,60}( instead|fallback)|\b(reducing|halving|lowering) (the )?batch'
    - '(?i)\b(optional|will not be (used|available)|(is|are|will be) disabled\.?$|\(ignored\)|as expected|expected on )'
    - '(?i)\b(trying to|will|going to) (continue|proceed)\b'
  unless:
    - '^(\S+ )?(\w+\.)*\w+(Error|Exception): '
    - '(?i)giving up|not retrying|before (retrying|continuing)|\bfatal:|not continuing'
    - '(?i)API .* disabled|billing|Missing optional dependency'
    - '^[\w\s:\[\]()=,.-]*\] ?:? ?(\w+\.)*\w+(Error|Exception): '
  examples:
    - 'download failed: Temporary failure in name resolution, retrying in 5 s'
    - 'CUDA out of memory at batch size 512, reducing batch size'
- id: caught-import
  kind: warning
  match: ['No module named ']
  unless: ['(?i)error|python[\d.]*(\.exe)?: ']
  not_after: ['because of the following error|Original error was']
  examples: ["fused kernels are off: No module named 'apex'"]

- id: ignored-exception
  kind: aside
  match:
    - 'Exception ignored (in|on|while)'
    - '--- Logging error ---'
    - 'Error in atexit\._run_exitfuncs'
    - '^Warning messages?:\s*$'
    - '\w+Warning: *$'
    - '\bWARNING\b.*(following (error|exception)|[Tt]raceback):$'
  examples:
    - |
      Exception ignored in: <function Pool.__del__ at 0x7f10>
      Traceback (most recent call last):
        File "/proj/pool.py", line 9, in __del__
      AttributeError: 'NoneType' object has no attribute 'close'
    - |
      Warning message:
      In library(package, character.only = TRUE, logical.return = TRUE) :
        there is no package called 'cli'
    - "WARNING:ray.worker:The dashboard on node n1 failed with the following error:\nTraceback (most recent call last):\nFileNotFoundError: [Errno 2] Dashboard build directory not found."
- id: chained-exception
  kind: chain
  match: ['During handling of the above exception', 'The above exception was the direct cause', 'Original Traceback \(most recent']
  examples:
    - |
      KeyError: 'lr'
      During handling of the above exception, another exception occurred:
      ValueError: no learning rate

- id: python-frame
  kind: frame
  match: ['File "[^"]+\.py", line \d+', 'File "[^"]+", line \d+', '^\W*/\S+\.py:\d+ in \S+', '^\s*(File \S+\.py:\d+|Cell In ?\[\d+\], line \d+)']
  unless: ['(site|dist)-packages|[/\\][Ll]ib(64)?[/\\]python\d|Python[\d_]+\\[Ll]ib\\|\.exe\\__main__|"<frozen |/bin/[\w-]+"|\.pyx"', '"<string>", line \d+, in [^<]|transformers_modules']
- id: other-frame
  kind: frame
  match: ['^\s+@ \S+ \S+\.jl:\d+', '^\s+at [\w.$<>]+\(\w+\.(java|scala|kt):\d+\)']
- id: package-frame
  kind: frame
  weak: true
  match:
    - '(?P<folder>[^\s"\[]*(site|dist)-packages)[/\\](?P<package>\w+)\S*\.py(", line \d+|:\d+,? in |(\]\(\S+\))? in [\w<])'
    - 'huggingface[/\\]modules[/\\](?P<package>transformers_modules)\S*\.py(", line \d+|:\d+,? in )'
  unless: # These start a program, or answer for an object, and have no say in what is asked of them.
    - '-packages[/\\](hydra|fire|click|typer|absl|tyro|gin|draccus|jsonargparse|ray|IPython|debugpy|_pytest|pluggy)[/\\]'
    - ' in (\w+\.)?__getattr(ibute)?__'
- id: library-frame
  kind: frame
  weak: true
  match: ['File "[^"]+", line \d+']

- id: python-bug
  kind: exception
  match: ['^(?P<error>(Name|Type|Attribute|Key|Index|ZeroDivision|UnboundLocal|Syntax|Indentation|Recursion)Error: .*)$']
  summary: '${raised_in:-the program} raised ${error}'
  examples:
    - |
      Traceback (most recent call last):
        File "/proj/data.py", line 8, in vocabulary
      FileNotFoundError: [Errno 2] No such file or directory: 'cache/words.pkl'
      During handling of the above exception, another exception occurred:
        File "/proj/data.py", line 10, in vocabulary
      NameError: name 'count_words' is not defined
- id: python-exception
  kind: exception
  weak: true
  match:
    - '^(?P<error>(\w+\.)*([A-Z]\w*(Error|Exception)|Exception): .*)$'
    - 'Traceback \(most recent call last\).*\\n(?P<error>[\w.]+(Error|Exception): [^\\]*)'
    - '\b(ERROR|CRITICAL|FATAL)\b.*?[ :](?P<error>(\w+\.)*[A-Z]\w+(Error|Exception): .*)$'
    - '^E {3,}(?P<error>(\w+\.)*[A-Z]\w+(Error|Exception): .*)$'
    - '^(?P<error>ray\.exceptions\.RayTaskError\(\w+\)): '
  summary: '${raised_in:-the program} raised ${error}'
  examples:
    - 'KeyError: ''label'''
    - 'torch._dynamo.exc.InternalTorchDynamoError: bad guard'
    - '2024-05-02 09:00:00 trainer ERROR    ValueError: no labels'
- id: python-traceback
  kind: exception
  weak: true
  match:
    - '(^|[\s:\]|>])(?P<error>(\w+\.)*([A-Z]\w*(Error|Exception)(\(\w+\))?|Exception|StopIteration)(: .*|:?))$'
    - '^(?P<error>([a-z_]\w*\.)+(_?[A-Z]\w+|error)(: .*)?)$'
    - '^(?P<error>[A-Z][a-z]+([A-Z][a-z]+)+: .*)$'
  unless: ['^\s*(raise|except|class) ']
  after: ['Traceback \(most recent call last\)', 'File "[^"]+", line \d+']
  summary: '${raised_in:-the program} raised ${error}'
  examples:
    - |
      Traceback (most recent call last):
        File "train.py", line 4, in <module>
          assert n > 0
      AssertionError
- id: python-own-exception
  kind: exception
  weak: true
  match: ['^(?P<error>[A-Z][a-z]+: .*)$']
  unless: ['^(Error|Fatal|Warning|Note|Usage|Epoch|Step|Traceback)']
  after: ['^\s+File "[^"]+", line \d+, in ']
  not_after: ['\w(Error|Exception)\b|\.\w+: |KeyboardInterrupt|Fatal Python|Stack \(most']
  summary: '${raised_in:-the program} raised ${error}'
  examples: ["  File \"train.py\", line 4, in <module>\nDiverged: the loss is nan"]
- id: r-error
  kind: exception
  match:
    - '^(?P<error>Error in [^ ]+(\(.*| :.*|:))$'
    - '^(?P<error>Error in (if|while|for|`[^`]+`) ?\(.*|Error in .* :( .*)?)$'
    - '^(?P<error>(Fehler in|Erreur dans|Error en|Errore in|Erro em) .* :( .*)?)$'
    - '^(?P<error>Error: (object ''.*'' not found|unexpected .* in .*))$'
  unless: ['^Error in sys\.excepthook']
  summary: 'R stopped: ${error}'
  fix: &check-the-call check the arguments and data of that call; if they are as its help page asks, update its package and those that it uses
  examples:
    - "Error in eval(expr) : object 'fit' not found\nExecution halted"
    - "Error in if (x > 1) stop() : \n  argument is of length zero"
- id: rlang-error
  kind: exception
  match: ['^! (?P<error>.*)']
  just_after: ['(^|\s)(Error|Caused by error)( in .*)?:\s*$']
  summary: 'R stopped: ${error}'
  fix: *check-the-call
  examples: ["Error in `mutate()`:\nCaused by error:\n! object 'age' not found"]
- id: r-echoed-error
  kind: exception
  match: ['^(?P<error>Error ?: .+)']
  after: [&r-echo '^> [\w.$:]+ ?(<-|\(|%>%|\|>)']
  summary: 'R stopped: ${error}'
  fix: *check-the-call
  examples: ["> fit <- train(rows)\nError: no rows are left"]
- id: r-error-trailer
  kind: exception
  match: ['^In addition: (Warning message|There were \d+)', '^Run `rlang::last_(error|trace)']
  just_after: ['^Error ?: ']
  not_after: [*r-echo, '^! |Error: object ''']
  summary: R stopped
  fix: *check-the-call
  examples: ["Error: no rows are left\nIn addition: Warning message:"]
- id: r-halted
  kind: exception
  match: ['^Execution halted']
  not_after: ['(^|\s)Error in [^ ]+(\(| :|:$)', '^! |Error: object ''', *r-echo]
  summary: R stopped
  fix: *check-the-call
  examples: ["Error: no rows are left\nExecution halted"]
- id: other-exception
  kind: exception
  match:
    - '^ERROR: (?P<error>(LoadError|[A-Z]\w+Error|DimensionMismatch)\b.*)'
    - 'Exception in thread "[^"]+" (?P<error>.*)'
    - 'terminate called after throwing an instance of .(?P<error>std::(out_of_range|invalid_argument|logic_error|length_error))'
    - '^panic: (?P<error>.*)'
    - "thread '[^']*' panicked at (?P<error>.*)"
    - '^(?P<error>(Error using \w+|Unrecognized function or variable|Index exceeds (the number of array|matrix)).*)'
  summary: 'the program stopped with ${error}'
  fix: correct the program at that place
  examples: ['ERROR: LoadError: BoundsError: attempt to access 3-element Vector', 'Exception in thread "main" java.lang.NullPointerException']

- id: error-line
  kind: error
  match:
    - '^\W{0,3}(ERROR|FATAL|CRITICAL|Error|error|Fatal|fatal)( [Ee]rror)?( *[:\]!|]| +- | {2,})'
    - '^[\w./-]+: (fatal )?(error|ERROR): '
    - '(- |\[|\| )(ERROR|CRITICAL|FATAL)( +-|\]| +\|)'
    - '^F [\w/.]+:\d+\] '
    - '^\s*what\(\): '
    - '(syntax error near unexpected token|: unbound variable|: [Ss]yntax error: |: bad substitution)'
    - '[\s\]](ERROR|FATAL|CRITICAL)(: | ~ | {2,}\S)|^ERROR ~ |\[([Ee]rror|[Ff]atal|critical)\] '
    - '^\w+ fatal +: |^E: [A-Z]|googleapi: Error \d|^Exception in device='
  unless: ['(?i)^\W*error\W+[\d.e+-]+%?($|[ ,])']
  examples:
    - 'ERROR: the solver gave up'
    - 'run.sh: line 3: DATA: unbound variable'
    - '[controller] >>> ERROR: nothing to do'
  counterexamples: ['Error: 0.0312']

- id: recovered
  kind: finished
  match:
    - '(?i)\bsuccessfully installed\b'
    - '(?i)\b(retry|attempt \d+|download|upload|size \d+) (has )?(succeeded|successful|ok\b|fits)|\bsucceeded (on|after) '
    - '`Trainer\.fit` stopped: |Trial \d+ finished with value'
    - '(?i)\b(resuming|resumed|restored|restarting|restarted) (training |states |the job )?(from|at|on) '
    - '^Submitted batch job \d+'
  unless: ['(?i)\b(not|never|cannot|if|when|will|can|be)\b', '^\s*(wandb:|print|echo)']
  examples: ["ERROR: Failed building wheel for gym\nSuccessfully installed gym-0.21.0"]
- id: finished
  kind: finished
  weak: true
  match:
    - '(?i)\b(training|tuning|evaluation|sweep|experiment|simulation|fit|sampling|inference) (has |is |was )?(completed?|finished|done|succeeded)\b'
    - '(?i)\b(finished|completed|done) (training|tuning|evaluation|sampling)\b'
    - '(?i)\b(completed|finished|exited|exits|ended) (successfully|normally|ok\b|with (exit |return )?(code|status):? 0\b)'
    - '(?i)\bsuccessfully (completed|finished)\b|\b(job|run) (has )?succeeded\b'
    - '(?i)\bexit[ _]?(code|status)\W{1,3}0(:0)?\)?\s*$'
  unless: ['(?i)\b(not|never|before|until|if|when|with errors?)\b|\b(code|status|rc)\W{1,3}[1-9]', '^\s*(wandb:|print|echo)', '\b(at|on):? .*\d\d:\d\d']
  examples: ["cp: cannot stat 'notes.txt': No such file or directory\nTraining complete."]
- id: progress-bar
  kind: progress
  weak: true # a bar is drawn once more after a crash
  match: ['\d%\|', '\d ?(it/s|s/it)\b']
- id: step
  kind: progress
  match:
    - '(?i)(\b|_)(epoch|ep|steps?|timesteps|iter|iterations?|itr|batch|episode|update|round|fold|generation)\b["'']?(\(\w+\))?([ :=#\[(|]{1,4}| +\| )\d'
    - '(?i)(\b|_)(loss|acc|accuracy|reward|return|ppl|perplexity|auc|rmse|bleu|f1|logloss|elbo)["'']?[ :=|]{1,4}-?\d*\.\d'
    - '^\s*\d+/\d+ (\[[=>.]+\]|━)'
    - '^\[\d+\]\s+\S+:\d|^\s*\[?\d+/\d+\]? .*\d\.\d'
  unless: ['^\s*wandb:|^\s{4,}\w.*[(=]|^Step \d+/\d+ : |^STEP |(?i)\b(fail|error:|abort|cancel|crash|killed|checkpoint|sig(term|usr|nal)|exiting|shutting)|--\w|(?i:job step)']
  examples: ["cat: notes.txt: No such file or directory\nepoch 1 loss 0.4\nepoch 2 loss 0.3"]
- id: moved-on
  kind: progress
  match:
    - '(?i)\b(falling back|continuing|skipping|retrying with|trying again with|reconnected|recovered|connection (re-?established|restored))\b'
    - '(?i)^\W*(saved|wrote|(model|checkpoint|results?) (saved|written))\b'
    - '(?i)\bdownload(ed| complete)\b'
    - '(?i)\busing (the |a )?(latest )?(cached|local|bundled|fallback|default|built-in)\b|^\W*(fetched|extracted) '
    - 'Successfully pulled image|^Created \[https?:|(?i)^\W*(run|trial|seed) \S+ (finished|completed|succeeded)\b'
  unless: ['^\s*wandb:|^\s{4,}|(?i)\b(not|cannot|unable|failed to)\b.*(download|recover)']
- id: sign-of-life
  kind: progress
  weak: true # scripts print these whatever happened
  match: ['(?i)^\W*(all )?(done|finished|completed?|success)\b', '(?i)^\W*(saving|loaded|starting|evaluating|best|final|test) ', '(?i)\b(trial|chain|task|shard|chunk) \d+(/\d+)?:? (finished|done|complete)']
  unless: ['(?i)fail|error|\b(code|status|rc)\W{1,3}[1-9]', '^\s{2,}']
