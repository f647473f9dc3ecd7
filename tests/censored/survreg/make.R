# Writes rows.csv, which is synthetic, and expected.csv. Last run with survival 3.5.3: Rscript make.R
library(survival)
set.seed(1)
n <- 90
rows <- data.frame(
  depth = round(rnorm(n, 40, 12), 1), site = sample(c("east", "north", "west"), n, TRUE),
  well = rep(1:30, 3), weight = sample(1:4, n, TRUE) / 2
)
y <- with(rows, round(exp(1 + 0.02 * depth + 0.4 * (site == "west") + 0.3 * rnorm(30)[well] + 0.3 * rlogis(n)), 2))
limit <- sample(c(4, 6, 9), n, TRUE)
kind <- seq_len(n) %% 5
rows <- transform(rows,
  left_lower = ifelse(y < limit, NA, y), left_upper = pmax(y, limit),
  right_lower = pmin(y, limit + 3), right_upper = ifelse(y > limit + 3, NA, y),
  interval_lower = ifelse(kind == 0, y, ifelse(y < 3, NA, pmin(3 * floor(y / 3), 15))),
  interval_upper = ifelse(kind == 0, y, ifelse(y >= 15, NA, 3 * floor(y / 3) + 3))
)
write.csv(rows, "rows.csv", row.names = FALSE, quote = FALSE, na = "")

cases <- rbind(
  expand.grid(censoring = c("left", "right", "interval"), design = "plain", stringsAsFactors = FALSE,
              dist = c("gaussian", "logistic", "extreme", "t", "lognormal", "loglogistic", "weibull")),
  expand.grid(censoring = c("left", "right", "interval"), design = c("one-sample", "strata"),
              dist = "weibull", stringsAsFactors = FALSE),
  # No brackets here: for them, this version's residuals have the wrong sign in the score of log sigma.
  expand.grid(censoring = c("left", "right"), design = c("group", "weight", "both"),
              dist = "weibull", stringsAsFactors = FALSE)
)
expected <- do.call(rbind, Map(function(censoring, design, dist) {
  ends <- Surv(rows[[paste0(censoring, "_lower")]], rows[[paste0(censoring, "_upper")]], type = "interval2")
  formula <- switch(design,
    group = ends ~ depth + site + cluster(well),
    "one-sample" = ends ~ 1, strata = ends ~ site + strata(site), ends ~ depth + site
  )
  w <- if (design %in% c("weight", "both")) rows$weight else rep(1, n)
  fit <- survreg(formula, rows, weights = w, dist = dist, model = TRUE,
                 control = survreg.control(maxiter = 200, rel.tolerance = 1e-13))
  if (design %in% c("weight", "both")) {  # robust = TRUE would leave the weights out of the scores
    influence <- residuals(fit, "dfbeta", weighted = TRUE)
    fit$var <- crossprod(rowsum(influence, if (design == "both") rows$well else seq_len(n)))
  }
  estimates <- c(coef(fit), log(fit$scale))
  contrast <- diag(length(estimates))
  if (design == "strata") contrast[5:6, 4] <- -1  # each site's log sigma against the first's
  joined <- function(values) paste(signif(values, 9), collapse = " ")
  data.frame(censoring, design, dist, log_likelihood = signif(fit$loglik[2], 10), aic = signif(AIC(fit), 10),
             estimate = joined(contrast %*% estimates),
             std_error = joined(sqrt(diag(contrast %*% vcov(fit) %*% t(contrast)))))
}, cases$censoring, cases$design, cases$dist))
write.csv(expected, "expected.csv", row.names = FALSE, quote = FALSE)
