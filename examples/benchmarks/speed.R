# Times quantreg on two quantiles, for speed.py:  Rscript speed.R FILE ROWS METHOD REPEATS
# The file holds doubles by column: the features, then the target. Prints the least seconds, then each fit.
suppressMessages(library(quantreg))
arguments <- commandArgs(trailingOnly = TRUE)
numbers <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), nrow = as.integer(arguments[2]))
design <- cbind(1, numbers[, -ncol(numbers)])
target <- numbers[, ncol(numbers)]

set.seed(0)
seconds <- Inf
for (attempt in seq_len(as.integer(arguments[4]))) {
  began <- Sys.time()
  fits <- lapply(c(0.05, 0.95), function(level) {
    suppressWarnings(rq.fit(design, target, level, method = arguments[3]))$coefficients
  })
  seconds <- min(seconds, as.numeric(Sys.time() - began, units = "secs"))
}
cat(sprintf("%.17g", c(seconds, unlist(fits))))
