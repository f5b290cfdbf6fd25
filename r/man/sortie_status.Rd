\name{sortie_status}
\alias{sortie_status}
\alias{sortie_list}
\alias{sortie_logs}
\alias{sortie_wait}
\alias{sortie_why}
\alias{sortie_cancel}
\title{Follow or Stop a Run}
\description{
  Show where runs stand, print a run's output, wait for its end, explain its failure, or stop it.
  An interrupt ends only the wait, and the run goes on. A cancelled run keeps its files.
}
\usage{
sortie_status(run = "latest")

sortie_list(on = NULL, state = NULL)

sortie_logs(run = "latest", follow = TRUE, tail = NULL, role = NULL, index = NULL)

sortie_wait(run = "latest", timeout = NULL)

sortie_why(run = "latest")

sortie_cancel(run = "latest")
}
\arguments{
  \item{run}{A run, its id or its name. \code{"latest"} is the project's newest run.}
  \item{on, state}{Only the runs on this target, or in these states.}
  \item{follow}{Whether to go on printing until the run has ended.}
  \item{tail}{Start this many lines from the end.}
  \item{role, index}{Only the output of this role, or of the process with this index, counted from 0.}
  \item{timeout}{A time such as \code{"90s"} or \code{"2h"}, after which the wait ends with an error.}
}
\value{
  \code{sortie_status}, \code{sortie_wait} and \code{sortie_cancel} return the run: a list with \code{id}, \code{name},
  \code{target}, \code{state}, \code{exit_code} and more. A job that fails is no error; its \code{state} is \code{"failed"}.

  \code{sortie_list} returns a data frame, newest run first. \code{sortie_logs} returns the text, invisibly.
  \code{sortie_why} returns a list with \code{cause}, \code{summary}, \code{evidence} and \code{fix}.
}
\examples{
\dontrun{
if (sortie_wait()$state == "failed") print(sortie_why())
}
}
