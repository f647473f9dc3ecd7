"""A fit's Pyomo model, for the user to inspect, extend or hand to another solver."""

from __future__ import annotations

import re
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from intframe.contract import InputError, setting
from intframe.contract.dataset import Dataset
from intframe.contract.notes import note
from intframe.contract.solver import Report, silent
from intframe.data.schema import Schema
from intframe.data.writing import atomic, together
from intframe.fit.constraints import add_data_units
from intframe.fit.matching import needs_matching
from intframe.fit.pipeline import choose
from intframe.fit.recipe import Recipe
from intframe.fit.user_model import UserModel
from intframe.solvers.model import demands

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

_FORMATS = (".lp", ".mps", ".nl")
_LONGEST_NAME = 80
_SMALLEST_COST = 1e-6


def pyomo_model(
    schema: Schema,
    rows: Dataset,
    recipe: Recipe,
    report: Report = silent,
    user_model: UserModel | None = None,
) -> ConcreteModel:
    """The model that a fit with these settings would solve, after any tuning and without calibration rows.

    Its variables are on the scaled data, and its objective is in the target's units. The expressions
    `intercept_in_data_units[output]` and `slope_in_data_units[output, feature]` undo the scaling.
    """
    session = recipe.session(report)
    with choose(schema, rows, recipe, session, user_model) as (_, chosen, _):
        problem = (
            chosen.solve(session)[0] if needs_matching(chosen.method, chosen.problem) else chosen.problem
        )
        model = session.build(chosen.method, problem)
    model.name = re.sub(r"\W", "_", chosen.method.name, flags=re.ASCII)
    factor = chosen.scaling.unit ** chosen.method.objective_degree(problem)
    model.objective.expr = factor * model.objective.expr
    if factor / len(problem) < _SMALLEST_COST:
        note(
            f"In the target's units the objective has coefficients near {factor / len(problem):.0e}, which "
            "many solvers take for 0. Tighten their tolerances, or give the target in smaller units."
        )
    if problem.l2 and model.objective.polynomial_degree() == 2:
        note(
            f"The l2 penalty makes the objective quadratic, and not the one that fit reports. "
            f"See {setting('l2', 0)}."
        )
    add_data_units(model, chosen.scaling)
    return model


def check_format(path: Path) -> None:
    """Refuse a name whose ending says no format."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot tell the format of {path}. End its name with .lp, .mps or .nl.")


def side_files(path: Path) -> tuple[Path, ...]:
    """An NL file only numbers its variables and constraints. Their names go in these files."""
    return (path.with_suffix(".col"), path.with_suffix(".row")) if path.suffix.lower() == ".nl" else ()


def write_model(model: ConcreteModel, path: Path) -> None:
    """Write the model as LP, MPS or NL, by the ending of `path`."""
    from pyomo.opt import WriterFactory

    check_format(path)
    kind, asked = path.suffix.lower()[1:], demands(model)
    if kind != "nl" and "nonlinear" in asked:
        raise InputError(f"The model has {asked['nonlinear']}, which only an .nl file can hold.")
    with together(), atomic(path) as temporary:
        if kind == "nl":
            _write_nl(model, temporary, path)
            return
        options = {"labeler": _Labels()} | ({"skip_objective_sense": True} if kind == "mps" else {})
        WriterFactory(kind)(model, str(temporary), lambda capability: True, options)
        if kind == "lp" and asked.keys() & {"quadratic_objective", "quadratic_constraint"}:
            # SCIP reads x^2, and not Pyomo's x ^ 2.
            temporary.write_bytes(temporary.read_bytes().replace(b" ^ 2", b"^2"))


def _write_nl(model: ConcreteModel, temporary: Path, path: Path) -> None:
    from pyomo.repn.plugins.nl_writer import NLWriter

    with temporary.open("w", newline="") as file:
        written = NLWriter().write(model, file, linear_presolve=False, scale_model=False)
    labels = _Labels()
    named = written.variables, written.constraints + written.objectives
    for side_file, parts in zip(side_files(path), named, strict=True):
        with atomic(side_file) as names:
            names.write_text("".join(f"{labels(part)}\n" for part in parts), newline="")


class _Labels:
    """Readable, distinct names in letters that no reader takes for syntax: `centre_slope(carat)`."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def __call__(self, component: Any) -> str:
        index = component.index()
        parts = () if index is None else index if isinstance(index, tuple) else (index,)
        label = _plain(component.parent_component().name)
        if parts:
            label += f"({'_'.join(map(_plain, parts))[:_LONGEST_NAME]})"
        self._uses[label] = uses = self._uses.get(label, 0) + 1
        return label if uses == 1 else f"{label}_{uses}"


def _plain(part: object) -> str:
    if isinstance(part, int) and part < 0:
        return f"minus{-part}"
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", str(part)) if not unicodedata.combining(c))
    return re.sub(r"\W", "_", unaccented, flags=re.ASCII)
