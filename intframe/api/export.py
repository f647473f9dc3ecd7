"""A fit's Pyomo model, for the user to inspect, extend or hand to another solver."""

import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any

from intframe.contract import InputError, Problem, Session, setting
from intframe.contract.modelling import pyo
from intframe.contract.notes import note
from intframe.data.writing import atomic, together
from intframe.fit.candidate import Prepared
from intframe.fit.constraints import add_data_units
from intframe.fit.matching import needs_matching

_LONGEST_NAME = 80
_SMALLEST_COST = 1e-6


def exported(chosen: Prepared, session: Session) -> tuple[Problem, Any]:
    """The problem that the chosen candidate's method is given, and its Pyomo model as the user sees it.

    Its variables are on the scaled data, and its objective is in the target's units. The expressions
    `intercept_in_data_units[output]` and `slope_in_data_units[output, feature]` undo the scaling.
    """
    problem = (chosen.solve(session)[0] if needs_matching(chosen.method, chosen.problem) else chosen).problem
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
    if warning := getattr(model, "export_warning", None):
        note(warning)
    add_data_units(model, chosen.scaling)
    return problem, model


def model_files(name: str | Path) -> list[Path]:
    """The files that `write_model` writes. An NL file only numbers its parts, so two more hold the names."""
    path = Path(name)
    if path.suffix.lower() not in (".lp", ".mps", ".nl"):
        raise InputError(f"Cannot tell the format of {path}. End its name with .lp, .mps or .nl.")
    return [path, *map(path.with_suffix, (".col", ".row") if path.suffix.lower() == ".nl" else ())]


def write_model(model: Any, name: str | Path) -> list[Path]:
    """Write the model as LP, MPS or NL, by the ending of the file's name, and return the files."""
    from pyomo.opt import WriterFactory
    from pyomo.repn.plugins.nl_writer import NLWriter

    from intframe.solvers.model import compiled

    path, *side_files = model_files(name)
    kind, asked, names = path.suffix.lower()[1:], compiled(model).demands, names_in_files(model)
    if kind != "nl" and "nonlinear" in asked:
        raise InputError(f"The model has {asked['nonlinear']}, which only an .nl file can hold.")
    with together(), atomic(path) as temporary:
        if kind == "nl":
            with temporary.open("w", newline="") as file:
                written = NLWriter().write(model, file, linear_presolve=False, scale_model=False)
            listed = written.variables, written.constraints + written.objectives
            for side_file, parts in zip(side_files, listed, strict=True):
                with atomic(side_file) as listing:
                    listing.write_text("".join(f"{names[part]}\n" for part in parts), newline="")
        else:
            options = {"labeler": names.get} | ({"skip_objective_sense": True} if kind == "mps" else {})
            WriterFactory(kind)(model, str(temporary), lambda capability: True, options)
        if kind == "lp":  # SCIP reads x^2, and not Pyomo's x ^ 2.
            temporary.write_bytes(temporary.read_bytes().replace(b" ^ 2", b"^2"))
    return [path, *side_files]


def names_in_files(model: Any) -> Any:
    """A distinct name for each part of the model, the same in every format: `centre_slope(carat)`."""
    names, uses = pyo.ComponentMap(), Counter[str]()
    for each in model.component_data_objects((pyo.Var, pyo.Objective, pyo.Constraint, pyo.SOSConstraint)):
        index, name = each.index(), _plain(each.parent_component().name)
        if index is not None:
            parts = index if isinstance(index, tuple) else [index]
            name += f"({'_'.join(map(_plain, parts))[:_LONGEST_NAME]})"
        uses[name] += 1
        names[each] = name if uses[name] == 1 else f"{name}_{uses[name]}"
    return names


def _plain(part: object) -> str:
    """In letters that no reader takes for syntax."""
    if isinstance(part, int) and part < 0:
        return f"minus{-part}"
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", str(part)) if not unicodedata.combining(c))
    return re.sub(r"\W", "_", unaccented, flags=re.ASCII)
