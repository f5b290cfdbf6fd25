# The root mean square error that a linear model makes on a row that it was not fitted to.
holdout_error <- function(model) {
  sqrt(mean((stats::residuals(model) / (1 - stats::hatvalues(model)))^2))
}
