"""What the released estimators showed besides their signatures."""

from intframe import IntervalFeatureClassifier, IntervalPredictor, IntervalTargetRegressor
from intframe.contract import Task


def test_an_estimators_task_is_the_tag_that_methods_declare():
    assert IntervalPredictor.task is Task.PREDICTION_INTERVALS
    assert IntervalTargetRegressor.task is Task.INTERVAL_TARGETS
    assert IntervalFeatureClassifier.task is Task.INTERVAL_FEATURES
