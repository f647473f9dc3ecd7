# Writes analysis.json from rows.csv. Last run with survival 3.5.3: Rscript analysis.R
library(survival)
rows <- read.csv("rows.csv")
ends <- with(rows, Surv(right_lower, right_upper, type = "interval2"))
fit <- function(formula, dist = "weibull", ...) {
  control <- survreg.control(maxiter = 200, rel.tolerance = 1e-13)
  do.call(survreg, list(formula, rows, dist = dist, control = control, ...))
}
wald <- function(model, kept) drop(coef(model)[kept] %*% solve(vcov(model)[kept, kept], coef(model)[kept]))
plain <- fit(ends ~ depth + site)
robust <- fit(ends ~ depth + site, robust = TRUE)
crossed <- fit(ends ~ depth * site)
found <- list(
  covariance = vcov(plain), robust_covariance = vcov(robust),
  ratios = c(anova(fit(ends ~ site), plain)$Deviance[2], anova(fit(ends ~ depth), plain)$Deviance[2]),
  crossed_ratio = anova(plain, crossed)$Deviance[2],
  wald = c(wald(plain, 2), wald(plain, 3:4)), robust_wald = c(wald(robust, 2), wald(robust, 3:4)),
  crossed_wald = wald(crossed, 5:6)
)
for (dist in c("gaussian", "t", "lognormal", "loglogistic", "weibull")) {
  found[[paste0("quantile_", dist)]] <- unlist(
    predict(fit(ends ~ depth + site, dist), rows[1:3, ], type = "uquantile", p = 0.1, se.fit = TRUE)
  )
}
counted <- fit(ends ~ depth + site, weights = 2 * rows$weight)
found$counts <- c(coef(counted), log(counted$scale), sqrt(diag(vcov(counted))), counted$loglik[2])

# survreg has no delayed entry, so this maximises the likelihood of its own distributions by Newton's method.
entry <- rows$right_lower * (seq_len(nrow(rows)) %% 4) / 4
design <- model.matrix(~ depth + site, rows)
for (dist in c("lognormal", "loglogistic", "weibull")) {
  total <- function(point) {
    location <- drop(design %*% point[1:4])
    above <- function(times) log(1 - psurvreg(times, location, exp(point[5]), dist))
    density <- log(dsurvreg(rows$right_lower, location, exp(point[5]), dist))
    sum(ifelse(is.na(rows$right_upper), above(rows$right_lower), density) - above(entry))
  }
  start <- fit(ends ~ depth + site, dist)
  point <- optim(c(coef(start), log(start$scale)), total, method = "BFGS", control = list(fnscale = -1))$par
  for (step in 1:10) point <- point - solve(numDeriv::hessian(total, point), numDeriv::grad(total, point))
  found[[paste0("entry_", dist)]] <- c(point, sqrt(diag(solve(-numDeriv::hessian(total, point)))), total(point))
}
lines <- sprintf(' "%s": [%s]', names(found), sapply(found, function(x) paste(signif(x, 9), collapse = ", ")))
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "analysis.json")
