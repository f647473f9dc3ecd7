"""Intervals from --basis boosted, beside MAPIE's and crepes' on the same splits.

    python examples/benchmarks/mapie_widths.py DATA [--splits N] [--cache FOLDER] [--sets a,b,...]
                                                    [--part peers|published]

DATA holds point/NAME.csv, with the target last. Widths and scores are in standard deviations of the target.

peers: 90% intervals on 80/20 splits. MAPIE's split method, CQR and crepes calibrate on a fifth of the
training rows, and CV+ has five folds. "same" is intframe's LightGBM settings, with the number of trees
chosen as intframe does, by five-fold early stopping; the seconds leave that search out. "200" is 200 trees
at rate 0.08. crepes has the "same" model, normalised by the out-of-fold residuals of the nearest rows.
The groups are five k-means clusters of the features' ranks; those under 20 test rows are left out.

published: 95% intervals on 90/10 splits, beside the neural ensembles of Salem, Langseth and Ramampiaro
(UAI 2020), whose splits were others.

Sets of over 20,000 rows get one split. A run with --cache goes on where the last one stopped. Empty the
folder after a change to intframe.
"""

import argparse
import logging
import time
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from crepes import WrapRegressor
from crepes.extras import DifficultyEstimator
from joblib import Memory
from mapie.regression import ConformalizedQuantileRegressor, CrossConformalRegressor, SplitConformalRegressor
from sklearn.cluster import KMeans
from sklearn.model_selection import KFold, cross_val_predict, train_test_split
from sklearn.preprocessing import StandardScaler

from intframe import IntervalPredictor
from intframe_plugins.bases.learners.boosting import LIGHTGBM, MOST_TREES, PATIENCE

SETS = (
    *("airfoil", "concrete", "power_plant", "wine_red", "wine_white", "abalone", "parkinsons"),
    *("communities_crime", "skillcraft", "air_quality", "diamonds"),
)
PUBLISHED = {
    "concrete": 0.99,
    "energy": 0.29,
    "kin8nm": 1.07,
    "power_plant": 0.80,
    "protein_casp": 2.12,
    "yacht": 0.12,
}
PLAIN = {"n_estimators": 200, "learning_rate": 0.08, "n_jobs": 1, "verbose": -1}
FOLDS = KFold(5, shuffle=True, random_state=0)


def ours(coverage, features, y, new):
    model = IntervalPredictor(basis="boosted", coverage=coverage)
    return timed(lambda: model.fit(features, y).predict_interval(new))


def held_out(model, features, y, new):
    fitting, calibrating, fitting_y, calibrating_y = train_test_split(
        features, y, test_size=0.2, random_state=0
    )
    return (
        model.fit(fitting, fitting_y)
        .conformalize(calibrating, calibrating_y)
        .predict_interval(new)[1][..., 0]
    )


def split(settings, coverage, *rows):
    return held_out(
        SplitConformalRegressor(lightgbm.LGBMRegressor(**settings), coverage, prefit=False), *rows
    )


def cqr(settings, coverage, *rows):
    quantiles = lightgbm.LGBMRegressor(objective="quantile", alpha=0.5, **settings)
    return held_out(ConformalizedQuantileRegressor(quantiles, coverage), *rows)


def cv_plus(settings, coverage, features, y, new):
    model = CrossConformalRegressor(lightgbm.LGBMRegressor(**settings), coverage, cv=FOLDS)
    model.fit_conformalize(features, y)
    # In batches, as CV+ holds a number for each pair of a training row and a new one.
    batches = np.array_split(new, 1 + len(new) // 1000)
    return np.vstack([model.predict_interval(batch)[1][..., 0] for batch in batches])


def normalised(settings, coverage, features, y, new):
    features, new = map(StandardScaler().fit(features).transform, (features, new))
    fitting, calibrating, fitting_y, calibrating_y = train_test_split(
        features, y, test_size=0.2, random_state=0
    )
    learner = lightgbm.LGBMRegressor(**settings)
    residuals = fitting_y - cross_val_predict(learner, fitting, fitting_y, cv=FOLDS)
    model = WrapRegressor(learner.fit(fitting, fitting_y))
    model.calibrate(calibrating, calibrating_y, de=DifficultyEstimator().fit(fitting, residuals=residuals))
    return model.predict_int(new, confidence=coverage)


def stopped_settings(features, y):
    scores = lightgbm.cv(
        {**LIGHTGBM, "objective": "l2"},
        lightgbm.Dataset(features, y),
        MOST_TREES,
        folds=FOLDS.split(features),
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
    )
    return {**LIGHTGBM, "n_estimators": len(scores["valid l2-mean"])}


def timed(method, *arguments):
    began = time.process_time()
    return method(*arguments), time.process_time() - began


def splits(path, count, test_share):
    """For each split: the training features and targets, then those held out."""
    table = pd.read_csv(path)
    features, y = pd.get_dummies(table.iloc[:, :-1]).to_numpy(float), table.iloc[:, -1].to_numpy(float)
    for seed in range(count if len(y) <= 20_000 else 1):
        parts = train_test_split(features, (y - y.mean()) / y.std(), test_size=test_share, random_state=seed)
        yield parts[0], parts[2], parts[1], parts[3]


def measures(intervals, seconds, features, y, coverage):
    lower, upper = intervals.T
    width, misses = np.maximum(upper - lower, 0), np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    groups = KMeans(5, n_init=1, random_state=0).fit_predict(pd.DataFrame(features).rank(pct=True))
    within = pd.Series(misses == 0).groupby(groups).agg(["mean", "size"])
    return {
        "Mean width": width.mean(),
        "Coverage": np.mean(misses == 0),
        "Interval score": np.mean(width + 2 / (1 - coverage) * misses),
        "Worst group's coverage": within["mean"][within["size"] >= 20].min(),
        "CPU seconds to fit and predict": seconds,
    }


def show(title, table):
    print(f"\n### {title}\n\n| |", " | ".join(table.columns), "|\n" + "|---" * (1 + len(table.columns)) + "|")
    for name, row in table.iterrows():
        print(f"| {name} |", " | ".join(f"{value:.3f}" for value in row), "|")


def geometric_mean(table):
    return np.exp(np.log(table).mean())


def beside_peers(folder, names, count, cached):
    records, mapie = [], {"split": split, "CQR": cqr, "CV+": cv_plus}
    for name in names or SETS:
        for features, y, new, new_y in splits(folder / f"{name}.csv", count, 0.2):
            same = cached(stopped_settings)(features, y)
            results = {"intframe": cached(ours)(0.9, features, y, new)}
            for kind, settings in (("same", same), ("200", PLAIN)):
                for label, method in mapie.items():
                    results[f"{label}, {kind}"] = cached(timed)(method, settings, 0.9, features, y, new)
            results["crepes"] = cached(timed)(normalised, same, 0.9, features, y, new)
            for label, result in results.items():
                records.append({"set": name, "method": label} | measures(*result, new, new_y, 0.9))
    means = pd.DataFrame(records).groupby(["set", "method"], sort=False).mean()
    tables = {measure: means[measure].unstack(sort=False) for measure in means}

    rivals = {"best MAPIE, same": ", same", "best MAPIE, 200": ", 200", "crepes": "crepes"}
    for measure in ("Mean width", "Interval score"):
        table = tables[measure]
        ratios = pd.DataFrame(
            {label: table["intframe"] / table.filter(like=end).min(axis=1) for label, end in rivals.items()}
        )
        ratios.loc["Geometric mean"] = geometric_mean(ratios)
        show(f"{measure}: intframe's over each peer's", ratios)
    for measure, table in tables.items():
        shares = "overage" in measure
        table.loc["Mean" if shares else "Geometric mean"] = table.mean() if shares else geometric_mean(table)
        show(measure, table)


def beside_published(folder, names, count, cached):
    rows = {}
    for name in [name for name in PUBLISHED if name in (names or PUBLISHED)]:
        runs = pd.DataFrame(
            measures(*cached(ours)(0.95, features, y, new), new, new_y, 0.95)
            for features, y, new, new_y in splits(folder / f"{name}.csv", count, 0.1)
        )
        rows[name] = runs.mean().drop(["Interval score", "Worst group's coverage"])
        rows[name]["Published width"] = PUBLISHED[name]
        rows[name]["Ratio"] = rows[name]["Mean width"] / PUBLISHED[name]
    show("95% intervals, beside published neural ensembles", pd.DataFrame(rows).T)


def main():
    parts = {"peers": beside_peers, "published": beside_published}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--sets", type=lambda text: text.split(","))
    parser.add_argument("--part", choices=parts)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    cached = Memory(arguments.cache, verbose=0).cache
    for part in [parts[arguments.part]] if arguments.part else parts.values():
        part(arguments.data / "point", arguments.sets, arguments.splits, cached)


if __name__ == "__main__":
    main()
