# Times quantreg on two quantiles, for speed.py:  Rscript speed.R FILE ROWS METHOD REPEATS
# The file holds doubles by column: the features, then the target. Prints the least CPU seconds, then each fit.
suppressMessages(library(quantreg))
arguments <- commandArgs(trailingOnly = TRUE)
numbers <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), nrow = as.integer(arguments[2]))
design <- cbind(1, numbers[, -ncol(numbers)])
target <- numbers[, ncol(numbers)]

# R counts CPU time in milliseconds, so each attempt is the mean of enough fits to take some tens of them.
runs <- ceiling(1e5 / length(design))
set.seed(0)
seconds <- Inf
for (attempt in seq_len(as.integer(arguments[4]))) {
  spent <- system.time(for (run in seq_len(runs)) {
    fits <- lapply(c(0.05, 0.95), function(level) {
      suppressWarnings(rq.fit(design, target, level, method = arguments[3]))$coefficients
    })
  })
  seconds <- min(seconds, (spent[["user.self"]] + spent[["sys.self"]]) / runs)
}
cat(sprintf("%.17g", c(seconds, unlist(fits))))
