"""Classify boxes, and see which predictions hold for the whole box.

The data is the Wisconsin breast cancer study of Wolberg, Street and Mangasarian, as shipped with
scikit-learn. It gives each measurement's mean and standard error; a box is one standard error either way.

    python examples/interval_features.py [picture.png]
"""

import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from intframe import IntervalFeatureClassifier

study = load_breast_cancer(as_frame=True)
boxes = pd.DataFrame(
    {
        f"{name}_{end}": study.data[f"mean {name}"] + sign * study.data[f"{name} error"]
        for name in ("radius", "texture")
        for end, sign in (("lower", -1), ("upper", 1))
    }
)
labels = study.target_names[study.target]
train, test, train_labels, test_labels = train_test_split(boxes, labels, random_state=0)

model = IntervalFeatureClassifier(options={"loss": "squared-hinge"}).fit(train, train_labels)
right, certain = np.asarray(model.predict(test)) == test_labels, np.asarray(model.predict_certain(test))
print(f"{certain.sum()} predictions are certain, and {right[certain].mean():.0%} of them are right.")
print(f"{(~certain).sum()} boxes cross the boundary, and {right[~certain].mean():.0%} of them are right.")

figure = Figure(figsize=(8, 6), layout="constrained")
axes = figure.subplots()
colours = {"benign": "tab:blue", "malignant": "tab:orange"}
for (left, right_end, bottom, top), label, sure in zip(test.to_numpy(), test_labels, certain, strict=True):
    style = {"facecolor": (colours[label], 0.4), "edgecolor": "none" if sure else "black"}
    axes.add_patch(Rectangle((left, bottom), right_end - left, top - bottom, **style))

# A point is a box of radius 0, so a grid of them traces the boundary.
radius, texture = np.meshgrid(np.linspace(5, 28, 400), np.linspace(8, 42, 400))
points = pd.DataFrame(np.repeat(np.c_[radius.ravel(), texture.ravel()], 2, axis=1), columns=boxes.columns)
axes.contour(radius, texture, model.decision_function(points).reshape(radius.shape), [0], colors="black")

key = [Patch(color=colour, alpha=0.4, label=label) for label, colour in colours.items()]
axes.legend(handles=[*key, Patch(fill=False, label="not certain")])
axes.set(title="Held-out boxes and the minimax boundary", xlabel="nucleus radius", ylabel="nucleus texture")

path = sys.argv[1] if len(sys.argv) > 1 else "interval_features.png"
figure.savefig(path, dpi=120)
print(f"Drew {path}")
