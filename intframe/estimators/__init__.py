"""The three scikit-learn estimators, and the model file."""
