"""What can go wrong. Every message says what was wrong, where, and what to do."""

from intframe.contract import wording


class IntframeError(Exception):
    """The base of every error that intframe raises on purpose.

    Its text names each setting by its Python keyword. See `setting`.
    """

    @property
    def message(self) -> str:
        """The text with both spellings of each setting, to quote in another error or in a warning."""
        return super().__str__()

    def __str__(self) -> str:
        return wording.with_keywords(self.message)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def with_flags(self) -> str:
        """Return the text with each setting named by its flag."""
        return wording.with_flags(self.message)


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
