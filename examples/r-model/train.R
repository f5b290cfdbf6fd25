# Fits stopping distance to speed, from every CSV file below data/.
#
# The data is R's `cars`, from M. Ezekiel, "Methods of Correlation Analysis" (1930).

files <- list.files("data", pattern = "[.]csv$", recursive = TRUE, full.names = TRUE)
rows <- do.call(rbind, lapply(files, read.csv))
model <- lm(dist ~ speed, rows)
cat(sprintf(
  "%d rows from %d files: %.2f ft for each mph, held-out error %.1f ft\n",
  nrow(rows), length(files), coef(model)[["speed"]], holdout::holdout_error(model)
))
saveRDS(model, "model.rds")
