"""Everything that a plugin sees. Plugins import from here and from nowhere else in intframe.

Each module lists its public names in its own `__all__`.
"""

from inspect import ismodule as _ismodule

from intframe.contract.basis import *
from intframe.contract.calibrator import *
from intframe.contract.dataset import *
from intframe.contract.distributions import *
from intframe.contract.errors import *
from intframe.contract.likelihood import *
from intframe.contract.loss import *
from intframe.contract.method import *
from intframe.contract.metric import *
from intframe.contract.modelling import *
from intframe.contract.options import *
from intframe.contract.piecewise import *
from intframe.contract.problem import *
from intframe.contract.result import *
from intframe.contract.sampling import *
from intframe.contract.solver import *

# Those names, without the submodules. Assigned plainly, a computed list would hide them from type checkers.
globals()["__all__"] = [name for name in dir() if name[0] != "_" and not _ismodule(globals()[name])]
