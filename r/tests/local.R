# Drives the real program on the local target.

library(sortie)

if (!nzchar(Sys.getenv("SORTIE_PROGRAM", Sys.which("sortie"))) || .Platform$OS.type != "unix") {
  message("skipped: these tests need the sortie program, on a system that can run jobs")
  quit(save = "no")
}
Sys.setenv(SORTIE_HOME = tempfile("home"), R_TESTS = "") # R CMD check's own value would break the job's R.
project <- tempfile("my project")
dir.create(project)
setwd(project)

refusal <- function(code) tryCatch(code, sortie_error = function(error) error)

stopifnot(nrow(sortie_list()) == 0, inherits(sortie_list()$created, "POSIXct"))

# A script gets its flags, and its results come home.
writeLines(c(
  'writeLines(c(commandArgs(TRUE), Sys.getenv("SEED")))',
  'writeLines(\'{"step": 1, "loss": 0.5}\', Sys.getenv("SORTIE_METRICS"))',
  'saveRDS(42, "model.rds")'
), "train.R")
flags <- list(max_steps = 1e5, rate = 1 / 3, note = "a 'b' $HOME", shuffle = TRUE)
run <- sortie_train(file.path(project, "train.R"), flags, name = "first", env = c(SEED = 7))
stopifnot(
  sortie_logs(run) == "--max_steps=100000\n--rate=0.333333333333333\n--note=a 'b' $HOME\n--shuffle=TRUE\n7\n",
  startsWith(sortie_status("first")$command, "Rscript train.R "),
  readRDS(file.path(sortie_collect(), "work", "model.rds")) == 42,
  "work/model.rds" %in% sortie_files(run)$path,
  identical(sortie_metrics(run), data.frame(name = "loss", step = 1, value = 0.5)),
  abs(difftime(sortie_list()$ended, Sys.time(), units = "mins")) < 20,
  grepl("<html", readChar(sortie_view(run), 1000), fixed = TRUE)
)

# A sweep that is given as a list has its trials and metrics as data frames.
sweep <- sortie_submit(list(
  run = 'echo "{\\"loss\\": $SORTIE_PARAM_VALUE}" > $SORTIE_METRICS; echo $WORD > word',
  envs = c(WORD = "kept"),
  sweep = list(metric = "loss", params = list(value = c(2, 0.000012345), kind = "a"))
), after = run)
folder <- sortie_collect(sweep, trials = 1:2)
trials <- sortie_trials(sweep)
stopifnot(
  readLines(file.path(folder, "trials", "1", "work", "word")) == "kept",
  setequal(names(trials), c("trial", "id", "state", "value", "value.1", "kind")),
  identical(trials$trial, 2:1),
  identical(trials$value, c(0.000012345, 2)),
  identical(trials$value.1, trials$value),
  setequal(sortie_metrics(sweep, "all")$trial, 1:2)
)

# A job that fails is no error, and a refusal is one.
failed <- sortie_wait(sortie_submit(command = "echo 'Error in library(keras) : there is no package called \u2018keras\u2019'; exit 1"))
stopifnot(
  failed$state == "failed",
  any(grepl("^cause: .*keras", capture.output(print(sortie_why(failed))))),
  refusal(sortie_logs(failed, role = "actor"))$problems$id == "no-such-log",
  refusal(sortie_train(on = "locl"))$problems$id == "unknown-target",
  grepl("fix: did you mean local", conditionMessage(refusal(sortie_train(on = "locl")))),
  inherits(try(sortie_cancel(NULL), silent = TRUE), "try-error")
)

slow <- sortie_submit(command = c("sleep", "600"))
timed_out <- refusal(sortie_wait(slow, timeout = "1s"))
stopifnot(
  sortie_cancel(slow)$state == "cancelled",
  timed_out$problems$id == "timeout",
  identical(sortie_list(state = c("cancelled", "failed"))$id, c(slow$id, failed$id)),
  grepl("local", sortie_exec("target", "ls"))
)
message("all passed")
