"""The peers of `auto.py`. From training features, their targets and new features, each gives 90% edges."""

import numpy as np
import pandas as pd

COVERAGE = 0.9


def catboost(features, y, new):
    """CatBoost's mean and standard deviation, with conformal residuals divided by the latter."""
    from catboost import CatBoostRegressor

    text = list(features.select_dtypes(exclude=["number", "bool"]))
    features, new = (frame.fillna(dict.fromkeys(text, "")) for frame in (features, new))
    fitting, stopping, calibrating = np.split(np.arange(len(y)), [int(0.68 * len(y)), int(0.8 * len(y))])
    model = CatBoostRegressor(
        loss_function="RMSEWithUncertainty",
        iterations=1500,
        learning_rate=0.05,
        early_stopping_rounds=50,
        cat_features=text,
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    )
    model.fit(features.iloc[fitting], y[fitting], eval_set=(features.iloc[stopping], y[stopping]))
    mean, variance = model.predict(features.iloc[calibrating]).T
    quantile = conformal_quantile(np.abs(y[calibrating] - mean) / np.sqrt(variance))
    mean, variance = model.predict(new).T
    return mean[:, None] + quantile * np.sqrt(variance)[:, None] * [-1, 1]


def realmlp(features, y, new):
    """RealMLP's two quantiles, conformalised."""
    from pytabkit import RealMLP_TD_Regressor

    both = pd.concat([features, new])
    both = both.fillna(features.median(numeric_only=True).fillna(0))
    text = both.select_dtypes(exclude="number")
    both[text.columns] = text.astype(object).fillna("").astype(str).astype("category")
    cut, loss = int(0.8 * len(y)), "multi_pinball(0.05,0.95)"
    model = RealMLP_TD_Regressor(
        n_epochs=128, train_metric_name=loss, val_metric_name=loss, n_threads=1, device="cpu", random_state=0
    )
    edges = np.sort(model.fit(both.iloc[:cut], y[:cut]).predict(both.iloc[cut:]), axis=1)
    (lower, upper), edges = edges[: len(y) - cut].T, edges[len(y) - cut :]
    return edges + conformal_quantile(np.maximum(lower - y[cut:], y[cut:] - upper)) * np.array([-1, 1])


def ridge_cv_plus(features, y, new):
    """MAPIE's CV+ with ten folds, around a ridge regression that tunes its penalty."""
    from mapie.regression import CrossConformalRegressor
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    both = pd.get_dummies(pd.concat([features, new])).to_numpy(float)
    ridge = make_pipeline(SimpleImputer(), StandardScaler(), RidgeCV(np.logspace(-3, 3, 13)))
    model = CrossConformalRegressor(ridge, COVERAGE, cv=10, random_state=0)
    return model.fit_conformalize(both[: len(y)], y).predict_interval(both[len(y) :])[1][..., 0]


def conformal_quantile(scores):
    return np.sort(scores)[int(np.ceil(COVERAGE * (len(scores) + 1))) - 1]
