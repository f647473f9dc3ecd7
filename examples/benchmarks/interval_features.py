"""The minimax classifier's held-out accuracy, with and without a tuned radius_scale.

    python examples/benchmarks/interval_features.py DATA

DATA holds interval_features/*.csv, each with pairs of columns and a `label`. Every row is predicted once,
in stratified cross-validation; the penalty and radius_scale are tuned within the training part. Each cell
is the accuracy at the boxes' centres, then in brackets the share of rows that are both right and certain.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

from intframe import IntervalFeatureClassifier
from intframe.contract import IntframeWarning

FOLDS = 4
SETTINGS = {
    "hinge": {},
    "squared hinge": {"loss": "squared-hinge"},
    "squared hinge, radius_scale=cv": {"loss": "squared-hinge", "radius_scale": "cv"},
}


def held_out_accuracies(boxes, labels, options):
    right, certain = np.zeros((2, len(labels)), bool)
    for train, test in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(boxes, labels):
        model = IntervalFeatureClassifier(options=options).fit(boxes.iloc[train], labels[train])
        right[test] = model.predict(boxes.iloc[test]) == labels[test]
        certain[test] = model.predict_certain(boxes.iloc[test])
    return f"{right.mean():.3f} ({(right & certain).mean():.3f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    paths = sorted((parser.parse_args().data / "interval_features").glob("*.csv"))
    warnings.simplefilter("ignore", IntframeWarning)  # a collapse shows in the table

    print("| Data | Rows | Majority class |", " | ".join(SETTINGS), "|")
    print("|---" * (len(SETTINGS) + 3) + "|")
    for path in paths:
        boxes = pd.read_csv(path)
        labels = boxes.pop("label")
        cells = " | ".join(held_out_accuracies(boxes, labels.to_numpy(), each) for each in SETTINGS.values())
        majority = labels.value_counts(normalize=True).max()
        print(f"| {path.stem} | {len(labels)} | {majority:.3f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
