"""Learn from a target that is known only as a bracket.

The data is the diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004), as shipped with
scikit-learn. Its target is exact, so this example hides it in brackets and checks the fits against it.

    python examples/interval_targets.py [picture.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes

from intframe import IntervalTargetRegressor

features, truth = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
bmi = features[["bmi"]]
limits = np.array([0, 75, 125, 200, 250, 350])
bracket = np.digitize(truth, limits)
brackets = np.column_stack([limits[bracket - 1], limits[bracket]])

models = {
    "minimin": IntervalTargetRegressor(method="minimin", options={"loss": "squared"}),
    "minimax": IntervalTargetRegressor(method="minimax", options={"loss": "squared"}),
    "tobit": IntervalTargetRegressor(method="tobit"),
}
train, test = slice(0, 300), slice(300, None)
figure = Figure(figsize=(11, 4.5), layout="constrained")
fits, residuals = figure.subplots(1, 2)
fits.vlines(bmi["bmi"][test], *brackets[test].T, color="0.75", label="held-out brackets")
for name, model in models.items():
    predictions = model.fit(bmi[train], brackets[train]).predict(bmi[test])
    error = np.sqrt(np.mean((predictions - truth[test]) ** 2))
    print(f"{name}: root mean squared error against the hidden values {error:.1f}")
    order = np.argsort(bmi["bmi"][test].to_numpy())
    fits.plot(bmi["bmi"][test].to_numpy()[order], np.asarray(predictions)[order], label=name)
fits.set(title="Fits to brackets", xlabel="body mass index", ylabel="disease progression")
fits.legend(loc="lower right")

box, z = models["minimin"].pbox(bmi[test], brackets[test]), np.linspace(-250, 250, 1001)
print(f"minimin's mean absolute error is between {box.row_lower_risk():.1f} and {box.row_upper_risk():.1f}")
residuals.fill_between(z, box.belief(z), box.plausibility(z), color="0.88", label="between Bel and Pl")
residuals.plot(z, box.best_cdf(z), color="tab:purple", label="best case")
residuals.plot(z, box.worst_cdf(z, "absolute"), color="tab:red", label="worst case")
residuals.ecdf(truth[test] - models["minimin"].predict(bmi[test]), color="black", label="hidden values")
residuals.set(title="The p-box of minimin's residuals", xlabel="residual", ylabel="share of rows at or below")
residuals.legend()

path = sys.argv[1] if len(sys.argv) > 1 else "interval_targets.png"
figure.savefig(path, dpi=120)
print(f"Drew {path}")
