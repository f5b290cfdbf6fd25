\name{sortie_train}
\alias{sortie_train}
\alias{sortie_submit}
\title{Submit a Job}
\description{
  Checks a job, sends the project's folder to a target, and queues the job there. It returns at once, and the job goes
  on when R ends. \code{sortie_train} runs an R script, and \code{sortie_submit} runs any job.
}
\usage{
sortie_train(file = "train.R", flags = NULL, on = NULL, job = NULL, ...)

sortie_submit(job = NULL, command = NULL, on = NULL, ...)
}
\arguments{
  \item{file}{The script, which \command{Rscript} runs in the project's folder.}
  \item{flags}{A named list. The script gets each element as \code{--name=value}, which \code{tfruns::flags} reads.}
  \item{on}{The name of the target, if it is not the default one.}
  \item{job}{The path of a job file, or a list with the same keys. By default it is \file{sortie.yaml}, if there is one.}
  \item{command}{The words of a command, which replaces the job's.}
  \item{\dots}{Other flags of \command{sortie run}, with \code{_} for \code{-}: \code{gpus = 1}, \code{time = "2h"},
    \code{num_nodes = 2}, \code{env = c(SEED = 7)} or \code{after = run}.}
}
\value{
  The run, invisibly, as \code{\link{sortie_status}} describes it.

  If sortie refuses, this and every other function signal an error of class \code{sortie_error}. Its \code{problems} is
  a data frame with the columns \code{severity}, \code{id}, \code{message} and \code{fix}.
}
\examples{
\dontrun{
run <- sortie_train("train.R", flags = list(epochs = 20), on = "cedar", time = "2h")
sortie_logs(run)
sortie_collect(run)
}
}
