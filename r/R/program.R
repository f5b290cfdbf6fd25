# Finds the sortie program, starts it, and reads what it prints.

program <- function() {
  path <- Sys.getenv("SORTIE_PROGRAM", unname(Sys.which("sortie")))
  if (!nzchar(path)) {
    stop("there is no sortie program on the PATH: install it, or set SORTIE_PROGRAM to its path", call. = FALSE)
  }
  path.expand(path)
}

# Progress and warnings become messages. Errors are held back, since they end up in a condition.
run_program <- function(args, stdin = NULL, on_output = NULL) {
  errors <- character()
  is_in_error <- FALSE
  on_line <- function(line, process) {
    is_in_error <<- startsWith(line, "error:") || is_in_error && startsWith(line, "  fix:")
    if (is_in_error) errors <<- c(errors, line) else message(line)
  }
  result <- processx::run(program(), args,
    stdin = stdin, stdout_callback = on_output, stderr_line_callback = on_line,
    error_on_status = FALSE, encoding = "UTF-8", windows_hide_window = TRUE
  )
  result$errors <- errors
  result
}

refuse <- function(result, problems = NULL) {
  lines <- sub("^error: ", "", result$errors)
  if (length(lines) == 0) {
    lines <- paste("sortie exited with", result$status)
  }
  stop(errorCondition(paste(lines, collapse = "\n"),
    problems = as_table(problems, severity = "character", id = "character", message = "character", fix = "character"),
    class = "sortie_error"
  ))
}

# Runs a command with --json. If it passes on a job's exit code, that is no failure of its own.
call_json <- function(args, stdin = NULL, passes_job_code = FALSE) {
  result <- run_program(c("--json", args), stdin)
  value <- if (nzchar(result$stdout)) jsonlite::parse_json(result$stdout, simplifyVector = TRUE)
  is_run <- passes_job_code && !is.null(value[["id"]])
  if (result$status != 0 && !is_run) {
    refuse(result, value[["problems"]])
  }
  value
}

sortie_exec <- function(...) {
  result <- run_program(as.character(c(...)), on_output = function(text, process) cat(text))
  if (result$status != 0) {
    refuse(result)
  }
  invisible(result$stdout)
}

# Writes a named list as flags: once for each element of a vector, as NAME=value where those have names, and not at all for NULL.
as_flags <- function(values) {
  require_names(values, "the options")
  flags <- Map(function(name, value) {
    words <- as_words(value)
    if (!is.null(names(value)) && !inherits(value, "sortie_run")) {
      words <- paste0(names(value), ifelse(nzchar(names(value)), "=", ""), words)
    }
    sprintf("--%s=%s", gsub("_", "-", name), words)
  }, names(values), values)
  unlist(flags, use.names = FALSE)
}

# R would write 100000 as 1e+05, which is no whole number to most programs.
as_words <- function(value) {
  if (inherits(value, "sortie_run")) {
    return(value$id)
  }
  vapply(value, function(item) {
    if (is.numeric(item)) format(item, scientific = FALSE, digits = 15, decimal.mark = ".") else as.character(item)
  }, "", USE.NAMES = FALSE)
}

require_names <- function(values, what) {
  if (sum(nzchar(names(values))) < length(values)) {
    stop(what, " must all have names", call. = FALSE)
  }
}

# Gives a table the same columns, of the same types, whether it has rows or not.
as_table <- function(rows, ...) {
  types <- c(...)
  columns <- Map(function(name, type) {
    values <- if (is.null(rows[[name]])) rep(NA, NROW(rows)) else rows[[name]]
    if (type == "time") as_time(values) else as.vector(values, type)
  }, names(types), types)
  data.frame(columns, stringsAsFactors = FALSE)
}

as_time <- function(text) {
  offset <- sub(":(..)$", "\\1", sub("Z$", "+00:00", text))
  as.POSIXct(offset, format = "%Y-%m-%dT%H:%M:%OS%z")
}
