"""What users call: the estimators, and the reports, studies and pictures of fitted models."""
