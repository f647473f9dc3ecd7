# Writes rows.csv, which is synthetic, and expected.csv. Last run with survival 3.5.3: Rscript make.R
library(survival)
library(splines)
set.seed(2)
n <- 120
rows <- data.frame(
  depth = round(rlnorm(n, 3, 0.6), 2), age = round(runif(n, 20, 80), 1),
  land = sample(c("farm", "town", "wood"), n, TRUE), season = sample(c("dry", "wet"), n, TRUE),
  grade = sample(1:3, n, TRUE)
)
rows$y <- with(rows, round(log(depth) + sin(age / 12) + (land == "farm") * (season == "wet") + rnorm(n) / 2, 3))
rows <- transform(rows, lower = ifelse(y < 2.2, NA, y), upper = pmax(y, 2.2))
write.csv(rows, "rows.csv", row.names = FALSE, quote = FALSE, na = "")

# The last two rows of `new` lie beyond the outer knots.
new <- transform(rows[1:4, ], age = c(age[1:2], 12, 95))
formulas <- c(
  "log(depth) + land * season + ns(age, 4)", "poly(age, 3) + sqrt(depth)", "land:age + season",
  "land + land:log10(depth)", "(depth + season) * land", "ns(log(depth), df = 2) * season",
  "age + I(age^2) + I(depth > 20) + log(depth + 1)", "factor(grade) * age + ns(depth, 1)",
  "season + land:season:age + age:land", "poly(age, 2):land + exp(-depth/10)", "land:season + land"
)
rows$land <- relevel(factor(rows$land), "town")
expected <- do.call(rbind, lapply(formulas, function(terms) {
  fits <- list(
    lm = lm(as.formula(paste("y ~", terms)), rows),
    survreg = survreg(as.formula(paste("Surv(lower, upper, type = 'interval2') ~", terms)), rows,
                      dist = "gaussian", control = survreg.control(maxiter = 200, rel.tolerance = 1e-13))
  )
  do.call(rbind, Map(function(name, fit) data.frame(
    terms, fit = name, term = c(names(coef(fit)), rep("prediction", 4)),
    estimate = signif(c(coef(fit), predict(fit, new)), 9),
    std_error = signif(c(sqrt(diag(vcov(fit)))[seq_along(coef(fit))], rep(NA, 4)), 9)
  ), names(fits), fits))
}))
write.csv(expected, "expected.csv", row.names = FALSE, na = "")
