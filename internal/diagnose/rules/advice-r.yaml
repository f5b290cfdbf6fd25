# Fixes for R's errors, by the kind of mistake. The first that fits is given.

- id: r-function-missing
  kind: advice
  match: ['could not find function \W+(?P<name>[\w.%>]+)']
  fix: load the package that has ${name} with `library()`; if it is loaded, install a version that has that function
  examples: ['Error in fit_all(x) : could not find function "fit_all"']
- id: r-object-missing
  kind: advice
  match: ['object [''‘](?P<name>[\w.]+)[''’] not found']
  fix: define ${name} before that call, or add it to the data, and see whether the step that makes it failed; if the name is not yours, update the package that uses it
  examples: ["Error in eval(expr) : object 'age' not found"]
- id: r-argument-unused
  kind: advice
  match: ['unused arguments? \(|must be passed in as a named|matched by multiple actual|is missing, with no default']
  fix: give the arguments as the function's help page names them; call it as `package::name` in case another package hides it, or install the version that the code was written for
  examples: ['Error in train(x, folds = 5) : unused argument (folds = 5)']
- id: r-class-changed
  kind: advice
  match: ['no slot of name|invalid class \W|is not a slot in class|is not a defined class|not available for \.Call']
  fix: the object or a package was made for another version of its class; reinstall the packages involved together, and make or update the saved object with them
  examples: ['Error in f(x) : no slot of name "data" for this object of class "Table"']
- id: r-wrong-class
  kind: advice
  match: ['no applicable method for|unable to find an inherited method|operator is invalid for atomic|is not subsettable|non-numeric argument|cannot coerce|cannot xtfrm']
  fix: that call got an object of another class than it needs; check it with `class()` and convert it, and load or update the package that has the method
  examples: ['Error in x$rate : $ operator is invalid for atomic vectors']
- id: r-column-missing
  kind: advice
  match: ['subscript out of bounds|undefined columns selected|[Cc]olumns? .*(do|does)n.t exist|required columns? (is|are) missing']
  fix: the data lacks a column, a name or an element that is asked for; compare `names()` and `dim()` with it, after any step that drops or renames some
  examples: ["Error in `[.data.frame`(x, cols) : \n  undefined columns selected"]
- id: r-missing-values
  kind: advice
  match: ['missing value where TRUE/FALSE|NA/NaN/Inf in|missing values in object|must be (a )?finite|infinite or missing values|argument is of length zero']
  fix: a value is NA, infinite or empty; remove or fill in such rows, and check for empty groups and constant columns
  examples: ['Error in if (x > 1) stop() : missing value where TRUE/FALSE needed']
- id: r-lengths-differ
  kind: advice
  match: ['non-conformable|differing number of rows|replacement has (length zero|\d+ rows?)|lengths differ|incorrect number of dimensions|length of .dimnames']
  fix: the sizes of two objects differ; compare their `dim()`, and subset with `drop = FALSE`. If a package made both, update it
  examples: ['Error in a %*% b : non-conformable arguments']
- id: r-file-unreadable
  kind: advice
  match: ['cannot open the connection|error reading from connection|unknown input format']
  fix: check that file's path, and write or fetch it again if it is cut short
  examples: ['Error in readRDS(f) : error reading from connection']
- id: r-factor-levels
  kind: advice
  match: ['has new levels?|factors with 2 or more levels']
  fix: give each factor the same levels in all parts of the data, and drop those that have only one
  examples: ['Error in model.frame.default(f) : factor site has new levels C']
- id: r-condition-too-long
  kind: advice
  match: ['the condition has length > 1|in coercion to .logical\(1\)']
  fix: R has refused a condition with several values since 4.2; wrap it in `any()` or `all()`, or update the package that has it
  examples: ['Error in if (class(x) == "matrix") x : the condition has length > 1']
- id: r-globals-too-large
  kind: advice
  match: ['future\.globals\.maxSize|total size of the \d+ globals']
  fix: raise `options(future.globals.maxSize = ...)`, or use `plan(sequential)`
  examples: ["Error: The total size of the 3 globals is 900 MiB.\nExecution halted"]
- id: stan-did-not-sample
  kind: advice
  match: ['Initialization failed\.|does not contain samples|No chains finished successfully']
  after: ['\bChain \d|\bchains\b|Stan|sampler']
  fix: run one chain to see its own error; most often the data breaks a constraint of the model, or it needs initial values, such as `init = 0`
  examples: ['Error in sampler$call_sampler(args) : Initialization failed.']
- id: r-calls-python
  kind: advice
  match: ['^Error in py_\w+\(']
  fix: the error is Python's, and `reticulate::py_last_error()` shows where; if the call is right, update reticulate, the R package and its Python packages together
  examples: ["Error in py_call_impl(callable) : \n  OverflowError: the value is too large"]
