"""What can go wrong. Every message says what was wrong, where, and what to do."""


class IntframeError(Exception):
    """The base of every error that intframe raises on purpose."""


class InputError(IntframeError, ValueError):
    """Bad data, options or usage. The command line exits with 2."""


class PluginError(InputError):
    """A plugin broke the contract. The command line exits with 2."""


class SolveError(IntframeError, RuntimeError):
    """No solution: the problem is infeasible, or the solver failed. The command line exits with 3."""


class InfeasibleError(SolveError):
    """No model meets the constraints."""


class IntframeWarning(UserWarning):
    """The result is usable, but there is something to know about it."""
