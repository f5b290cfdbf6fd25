# Starts runs.

sortie_train <- function(file = "train.R", flags = NULL, on = NULL, job = NULL, ...) {
  require_names(flags, "the flags")
  if (any(lengths(flags) != 1)) {
    stop("each flag must have one value; for several, give the job a sweep", call. = FALSE)
  }
  arguments <- sprintf("--%s=%s", names(flags), as_words(flags))
  sortie_submit(job, command = c("Rscript", relative_path(file), arguments), on = on, ...)
}

# The job has a copy of the project in another place, so a path into the project must not be absolute.
relative_path <- function(file) {
  project <- paste0(normalizePath(".", winslash = "/"), "/")
  full <- normalizePath(file, winslash = "/", mustWork = FALSE)
  if (startsWith(full, project)) substring(full, nchar(project) + 1) else file
}

sortie_submit <- function(job = NULL, command = NULL, on = NULL, ...) {
  stdin <- NULL
  if (is.list(job)) {
    stdin <- tempfile(fileext = ".json")
    on.exit(unlink(stdin))
    writeLines(enc2utf8(as_json(job)), stdin, useBytes = TRUE)
    job <- "-"
  } else if (!is.null(job)) {
    job <- path.expand(job)
  }
  args <- c("run", "--detach", job, as_flags(list(on = on, ...)), if (length(command) > 0) c("--", command))
  invisible(as_run(call_json(args, stdin)))
}

as_json <- function(job) {
  # jsonlite would drop the names of a vector, such as c(SEED = 1).
  keep_names <- function(value) {
    if (is.list(value) || !is.null(names(value))) lapply(value, keep_names) else value
  }
  if (length(job) == 0) "{}" else jsonlite::toJSON(keep_names(job), auto_unbox = TRUE, null = "null", digits = NA)
}
