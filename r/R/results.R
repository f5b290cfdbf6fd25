# Reads what runs have produced.

sortie_collect <- function(run = "latest", trials = NULL, to = NULL, include = NULL, exclude = NULL, wait = TRUE) {
  id <- run_id(run)
  if (wait) {
    # "latest" or a name may stand for another run by the time that this one has ended.
    ended <- sortie_wait(id)
    id <- if (endsWith(id, ".best")) paste0(ended$id, ".best") else ended$id
  }
  flags <- list(trials = trial_list(trials), to = if (!is.null(to)) path.expand(to), include = include, exclude = exclude)
  invisible(normalizePath(call_json(c("collect", id, as_flags(flags)))$dir, winslash = "/"))
}

trial_list <- function(trials) if (!is.null(trials)) paste(as_words(trials), collapse = ",")

sortie_files <- function(run = "latest", trials = NULL) {
  as_table(call_json(c("files", run_id(run), as_flags(list(trials = trial_list(trials))))),
    path = "character", size = "double", modified = "time"
  )
}

sortie_trials <- function(run = "latest") {
  rows <- call_json(c("trials", run_id(run)))
  table <- as_table(rows, trial = "integer", id = "character", state = "character", value = "double")
  params <- rows[["params"]]
  # A parameter may be called "value" too.
  table[make.unique(c(names(table), names(params)))[-seq_along(table)]] <- params
  table
}

sortie_metrics <- function(run = "latest", trials = NULL) {
  rows <- call_json(c("metrics", run_id(run), as_flags(list(trials = trial_list(trials)))))
  as_table(rows, if (!is.null(trials)) c(trial = "integer"), name = "character", step = "double", value = "double")
}

sortie_view <- function(run = "latest", file = NULL, open = interactive()) {
  ids <- if (inherits(run, "sortie_run")) run$id else vapply(run, run_id, "", USE.NAMES = FALSE)
  output <- as_flags(list(output = if (!is.null(file)) path.expand(file)))
  path <- normalizePath(call_json(c("view", ids, output))$file, winslash = "/")
  if (open) {
    utils::browseURL(path)
  }
  invisible(path)
}
