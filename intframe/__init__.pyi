from . import metrics as metrics
from .api.backtest import backtest as backtest
from .api.coefficient_bounds import coefficient_bounds as coefficient_bounds
from .api.estimators import load as load
from .api.estimators.base import predict_interval as predict_interval
from .api.estimators.classifier import IntervalFeatureClassifier as IntervalFeatureClassifier
from .api.estimators.predictor import IntervalPredictor as IntervalPredictor
from .api.estimators.predictor import JointIntervalPredictor as JointIntervalPredictor
from .api.estimators.regressor import IntervalTargetRegressor as IntervalTargetRegressor
from .api.studies.frames import compare as compare
from .api.studies.frames import curve as curve
from .api.trust.findings import evaluate as evaluate
from .api.trust.report import report as report
from .cli.study_file import study as study
from .contract import InputError as InputError
from .contract import IntframeError as IntframeError
from .contract import IntframeWarning as IntframeWarning
from .contract import PBox as PBox
from .contract import SolveError as SolveError
from .contract.loss import ClassPBox as ClassPBox
from .data.censoring import as_intervals as as_intervals
from .tasks.intervals.guarantees import crossing_bound as crossing_bound
from .tasks.intervals.guarantees import error_bound as error_bound
from .tasks.intervals.guarantees import sample_size as sample_size
from .tasks.intervals.guarantees import vc_dimension as vc_dimension
from .tasks.intervals.guarantees import width_bound as width_bound

__version__: str
