\name{sortie_collect}
\alias{sortie_collect}
\alias{sortie_files}
\alias{sortie_trials}
\alias{sortie_metrics}
\alias{sortie_view}
\title{Get a Run's Results}
\description{
  Bring a run's files home, list them, read its trials and metrics, or write its report. All work for a failed run too.
}
\usage{
sortie_collect(run = "latest", trials = NULL, to = NULL,
               include = NULL, exclude = NULL, wait = TRUE)

sortie_files(run = "latest", trials = NULL)

sortie_trials(run = "latest")

sortie_metrics(run = "latest", trials = NULL)

sortie_view(run = "latest", file = NULL, open = interactive())
}
\arguments{
  \item{run}{A run, its id or its name. \code{sortie_view} also takes a list of them, and compares them.}
  \item{trials}{Which of a sweep's trials: \code{"best"}, which is the default, \code{"all"}, or their numbers.}
  \item{to}{The folder to fill, if it is not \file{sortie-runs/<id>}.}
  \item{include, exclude}{Patterns, as in \file{.gitignore}, that pick the files.}
  \item{wait}{Whether to wait for the run's end first. Otherwise the files come as they are now.}
  \item{file}{The HTML file to write, if it is not \file{sortie-runs/<id>.html}.}
  \item{open}{Whether to show the report in a browser.}
}
\value{
  \code{sortie_collect} and \code{sortie_view} return a path, invisibly. The others return data frames:
  \describe{
    \item{\code{sortie_files}}{\code{path}, \code{size} and \code{modified}.}
    \item{\code{sortie_trials}}{\code{trial}, \code{id}, \code{state}, \code{value} and a column for each parameter, best trial first.}
    \item{\code{sortie_metrics}}{\code{name}, \code{step} and \code{value}; also \code{trial}, if \code{trials} is given.}
  }
}
\examples{
\dontrun{
model <- readRDS(file.path(sortie_collect(), "work", "model.rds"))
plot(value ~ step, subset(sortie_metrics(), name == "loss"))
}
}
