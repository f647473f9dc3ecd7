# Times survreg, for censored.py:  Rscript censored.R FILE ROWS DIST REPEATS
# The file holds doubles by column: the features, then both ends. Prints the least CPU seconds, the estimates
# and their errors.
library(survival)
arguments <- commandArgs(trailingOnly = TRUE)
numbers <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), nrow = as.integer(arguments[2]))
numbers[is.infinite(numbers)] <- NA
features <- numbers[, seq_len(ncol(numbers) - 2)]
ends <- Surv(numbers[, ncol(numbers) - 1], numbers[, ncol(numbers)], type = "interval2")

seconds <- Inf
for (attempt in seq_len(as.integer(arguments[4]))) {
  seconds <- min(seconds, sum(system.time(fit <- survreg(ends ~ features, dist = arguments[3]))[1:2]))
}
cat(sprintf("%.17g", c(seconds, coef(fit), log(fit$scale), sqrt(diag(fit$var)))))
