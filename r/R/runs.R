# Follows and stops runs.

as_run <- function(fields) structure(fields, class = "sortie_run")

as.character.sortie_run <- function(x, ...) x$id

print.sortie_run <- function(x, ...) {
  detail <- if (nzchar(x$message)) paste0(": ", x$message)
  cat("run ", x$id, " (", x$name, ") on ", x$target, ", ", x$state, detail, "\n", sep = "")
  invisible(x)
}

# With no run, sortie would take the latest, which is not what a NULL by mistake should mean.
run_id <- function(run) {
  id <- as.character(run)
  if (length(id) != 1 || is.na(id) || !nzchar(id)) {
    stop("name one run: by its id, its name, \"latest\", or what sortie_train() returned", call. = FALSE)
  }
  id
}

sortie_status <- function(run = "latest") as_run(call_json(c("status", run_id(run))))

sortie_list <- function(on = NULL, state = NULL) {
  as_table(call_json(c("ls", "--all", as_flags(list(on = on, state = state)))),
    id = "character", name = "character", target = "character", state = "character", exit_code = "integer",
    created = "time", started = "time", ended = "time", message = "character"
  )
}

sortie_wait <- function(run = "latest", timeout = NULL) {
  args <- c("wait", "--any", run_id(run), as_flags(list(timeout = timeout)))
  invisible(as_run(call_json(args, passes_job_code = TRUE)))
}

sortie_cancel <- function(run = "latest") invisible(as_run(call_json(c("cancel", run_id(run)))))

sortie_logs <- function(run = "latest", follow = TRUE, tail = NULL, role = NULL, index = NULL) {
  args <- c("logs", run_id(run), as_flags(list(role = role, index = index)))
  # sortie labels the lines of several processes only when it prints them as text.
  result <- run_program(c(args, as_flags(list(follow = follow, tail = tail))), on_output = function(text, process) cat(text))
  if (result$status != 0) {
    # Text has no problems in it, so the same question is put again for those.
    again <- run_program(c("--json", args, "--tail=0"))
    refuse(result, if (again$status != 0) jsonlite::parse_json(again$stdout, simplifyVector = TRUE)[["problems"]])
  }
  invisible(result$stdout)
}

sortie_why <- function(run = "latest") structure(call_json(c("why", run_id(run))), class = "sortie_diagnosis")

print.sortie_diagnosis <- function(x, ...) {
  writeLines(c(
    paste0("cause:    ", x$cause, ": ", x$summary),
    sprintf("evidence: %s", x$evidence[["text"]]),
    if (nzchar(x$fix)) paste("fix:     ", x$fix)
  ))
  invisible(x)
}
