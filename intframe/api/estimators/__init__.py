"""The three scikit-learn estimators."""
