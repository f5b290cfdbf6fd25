\name{sortie_exec}
\alias{sortie_exec}
\title{Run Any Command of sortie}
\description{
  Runs the program, and prints its output. The program is the one that the variable \env{SORTIE_PROGRAM} names, or else
  \command{sortie} on the \env{PATH}.
}
\usage{
sortie_exec(...)
}
\arguments{
  \item{\dots}{The words of the command line.}
}
\value{
  The output, invisibly. If the command fails, it signals an error of class \code{sortie_error}.
}
\examples{
\dontrun{
sortie_exec("target", "add", "cedar", "--kind", "slurm", "--host", "cedar")
}
}
