"""--method auto and the boosted basis on interval targets, beside tuned XGBoost AFT.

    python examples/benchmarks/xgboost_aft.py DATA [--cache FOLDER] [--sets a,b,...]

DATA holds interval_target/NAME.csv, with the columns `lower` and `upper`. The error is the mean squared
distance from a prediction to its interval, averaged over the stored folds, or over five seeded ones.
Positive targets are taken in logs. XGBoost's scale, depth, distribution and number of trees are tuned for
that same error, by cross-validation within the training rows.

--cache keeps XGBoost's results, so that only intframe runs again.
"""

import argparse
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost
from joblib import Memory
from sklearn.model_selection import KFold

from intframe import IntervalTargetRegressor

IN_LOGS = {"gss_income", "kakadu_wtp", "tce_groundwater", "veterans_lung_cancer"}
AFT = {"objective": "survival:aft", "learning_rate": 0.08, "base_score": 1.0, "nthread": 1}
AFT_GRID = {
    "aft_loss_distribution_scale": (0.5, 1.0, 0.25, 0.1),
    "max_depth": (4, 2, 6),
    "aft_loss_distribution": ("normal", "logistic"),
    "min_child_weight": (1, 10),
}


def squared_distance(predictions, ends):
    return np.mean((predictions - np.clip(predictions, *ends.T)) ** 2)


def splits(path):
    """For each fold: the training features and ends, then those held out."""
    table = pd.read_csv(path, keep_default_na=False)
    ends = table[["lower", "upper"]].to_numpy(float)
    if path.stem in IN_LOGS:
        with np.errstate(divide="ignore"):
            ends = np.log(np.maximum(ends, 0))
    folds = table.get("fold", np.random.default_rng(0).permutation(len(table)) % 5)
    features = table.drop(columns=["lower", "upper", "fold"], errors="ignore")
    features = pd.get_dummies(features).to_numpy(float)
    for fold in np.unique(folds):
        held = np.asarray(folds == fold)
        yield features[~held], ends[~held], features[held], ends[held]


def survival_matrix(features, ends):
    lower, upper = np.exp(ends.T)
    return xgboost.DMatrix(features, label_lower_bound=lower, label_upper_bound=upper)


def cross_validated_aft(settings, features, ends):
    """The least held-out error, and the number of trees that gives it."""
    folds = []
    for kept, held in KFold(3, shuffle=True, random_state=0).split(features):
        training, testing = survival_matrix(features[kept], ends[kept]), xgboost.DMatrix(features[held])
        folds.append((xgboost.Booster(AFT | settings, [training, testing]), training, testing, ends[held]))
    best, trees = (np.inf, 0), 0
    while trees < min(best[1] + 40, 1000):
        trees, error = trees + 5, 0
        for booster, training, testing, held_ends in folds:
            for tree in range(trees - 5, trees):
                booster.update(training, tree)
            error += squared_distance(booster.predict(testing, output_margin=True), held_ends)
        best = min(best, (error, trees))
    return best


def tuned_aft(features, ends, new):
    began, finite = time.process_time(), ends[np.isfinite(ends)]
    centre, unit = finite.mean(), finite.std()
    ends = (ends - centre) / unit
    settings = {name: values[0] for name, values in AFT_GRID.items()}
    best = cross_validated_aft(settings, features, ends)
    for name, values in AFT_GRID.items():
        for value in values[1:]:
            if (trial := cross_validated_aft(settings | {name: value}, features, ends)) < best:
                best, settings = trial, settings | {name: value}
    booster = xgboost.train(AFT | settings, survival_matrix(features, ends), best[1])
    predictions = centre + unit * booster.predict(xgboost.DMatrix(new), output_margin=True)
    return predictions, time.process_time() - began, "trees"


def auto(features, ends, new):
    return ours(IntervalTargetRegressor("auto"), features, ends, new)


def boosted(features, ends, new):
    model = IntervalTargetRegressor("minimin", options={"loss": "squared"}, basis="boosted")
    return ours(model, features, ends, new)


def ours(model, features, ends, new):
    began = time.process_time()
    return model.fit(features, ends).predict(new), time.process_time() - began, model.model_.basis.name


def measured(learner, path):
    """The mean error, the mean CPU seconds, and the bases that were chosen."""
    runs = [(*learner(features, ends, new), held) for features, ends, new, held in splits(path)]
    errors = [squared_distance(predictions, held) for predictions, _, _, held in runs]
    return np.mean(errors), np.mean([run[1] for run in runs]), Counter(run[2] for run in runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--sets", type=lambda text: text.split(","))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    cached, folder = Memory(arguments.cache, verbose=0).cache, arguments.data / "interval_target"

    print("| Set | XGBoost AFT | auto over it | boosted over it | auto's bases | CPU s a fold: AFT, auto |")
    print("|---" * 6 + "|")
    ratios = []
    for name in arguments.sets or sorted(path.stem for path in folder.glob("*.csv")):
        path = folder / f"{name}.csv"
        theirs, their_seconds, _ = measured(cached(tuned_aft), path)
        error, seconds, bases = measured(auto, path)
        ratios.append((error / theirs, measured(boosted, path)[0] / theirs))
        chosen = ", ".join(f"{basis} {count}" for basis, count in bases.most_common())
        print(
            f"| {name} | {theirs:.4g} | {ratios[-1][0]:.2f} | {ratios[-1][1]:.2f} | {chosen} "
            f"| {their_seconds:.1f}, {seconds:.1f} |",
            flush=True,
        )
    print("| Geometric mean | | {:.2f} | {:.2f} | | |".format(*np.exp(np.log(ratios).mean(axis=0))))


if __name__ == "__main__":
    main()
