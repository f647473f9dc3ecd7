"""An output's value on one row of a Pyomo model. Importing this module loads Pyomo."""

from collections.abc import Callable
from typing import Any

from pyomo.core.base.expression import ExpressionData

(_CONTENT,) = ExpressionData.__slots__
"""The attribute that holds a named expression's content. Its name depends on Pyomo's version."""
_SLOT = getattr(ExpressionData, _CONTENT)


class OutputValue(ExpressionData):  # type: ignore[misc]
    """A named expression whose terms are only written out once something reads them.

    They would be most of a model's time and memory, and the built-in solvers never read them.
    """

    __slots__ = ("_pending", "_terms")

    def __init__(self, output: Any, row: int, write: Callable[[], Any]) -> None:
        super().__init__(None, output)
        self._terms, self._pending = write, True
        self._index, output._data[row] = row, self  # type: ignore[misc]

    def _get(self) -> Any:
        if self._pending:
            self._terms = self._terms()
            self.set_value(self._terms)
        return _SLOT.__get__(self)

    def _set(self, content: Any) -> None:
        self._pending = False
        _SLOT.__set__(self, content)

    def node(self) -> Any:
        """What stands for the output's value in an expression, even if other content has been set since."""
        return self if self._pending else self._terms


setattr(OutputValue, _CONTENT, property(OutputValue._get, OutputValue._set))
