"""Learning with intervals: prediction intervals, interval targets and interval features.

The public names are listed in `__init__.pyi`. Each loads on first use, so that the command line starts
without scikit-learn, pandas or Pyomo.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
