"""Handing a fit's Pyomo model to the user or to another solver, and reading that solver's solution back."""

import math
import re
import unicodedata
from collections import Counter
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

from intframe.contract import InputError, Job, Problem, Result, Session, SolveError, Solver, Status, setting
from intframe.contract.errors import note, quietly
from intframe.contract.modelling import output_variables, pyo, read_result
from intframe.data.writing import atomic, together
from intframe.fit.candidate import Prepared, Trial, needs_matching
from intframe.fit.constraints import add_data_units
from intframe.fit.recipe import Recipe
from intframe.solvers.checks import checked_result
from intframe.solvers.session import SolverSession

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


_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_OBJECTIVE = re.compile(rf"^(?:# )?objective(?: value)?[ :=]+({_NUMBER})", re.IGNORECASE | re.MULTILINE)
_REMARK = re.compile(r"\s*(#|$)|solution status:|objective value:|=obj=")
_ENTRY = re.compile(rf"\s*(\S+)\s+({_NUMBER})(\s+\d+|\s+\(obj:.*)?\s*")
"""A name and a value. HiGHS may add the variable's position, and SCIP its cost."""
_ADDED = {"ONE_VAR_CONSTANT", "quadobjvar", "qmatrixvar", "nlobjvar", "objconstant"}
"""The variables that Pyomo and SCIP add, for a constant and for a nonlinear objective."""


class SolutionFile(Solver):
    """A solver whose answer is that of a file. It proves nothing, so the status is never `optimal`."""

    name = "solution-file"

    def __init__(self, path: str | Path, recipe: Recipe) -> None:
        if recipe.calibrates and any(kind.holds_out == "folds" for kind in recipe.calibrators):
            raise InputError(
                "Cross calibration solves each fold again, so it cannot calibrate the answer in a file. "
                f"Export and fit with {setting('calibration', 'split')}."
            )
        try:
            self.path, self.text = path, Path(path).read_text("utf-8-sig", "replace")
        except OSError as error:
            raise InputError(f"Cannot read the solution {path}: {error.strerror}. Check the path.") from None

    def final_solve(self, chosen: Prepared, session: SolverSession) -> tuple[Prepared, Result]:
        """The answer, after the checks that any solver's answer gets."""
        method, (problem, model) = chosen.method, quietly(exported, chosen, session)
        reading = replace(session, chosen=self).at_least(math.inf)
        try:
            outputs = reading.solve_model(model, problem).outputs
            # A method whose model has only a centre, and no budget, sets the width after its solve.
            sets_width = outputs == ("centre",) and problem.budget is None
            result = method.solve(problem, reading) if sets_width else reading.solve(method, problem)
        except SolveError as error:
            raise self._misfit(error.message.replace(f"The solver {self.name} broke", "It breaks")) from None
        stated, found = _OBJECTIVE.search(self.text), float(model.objective())
        if stated and not math.isclose(float(stated[1]), found, rel_tol=1e-4, abs_tol=1e-7):
            note(f"The solution states the objective {stated[1]}, and has {found:.6g} in this model.")
        if result.solver != self.name:
            raise InputError(f"The method {method.name} finds its own centre, so it cannot take a solution.")
        result = checked_result(method, problem, replace(result, status=Status.FEASIBLE, bound=None))
        # The folds of tuning were solved here, so their predictions say nothing of this answer.
        return replace(chosen, problem=problem, trial=Trial(chosen.trial.values), tuning=None), result

    def solve(self, job: Job) -> Result:
        model, names = job.model, names_in_files(job.model)
        variables = {names[each]: each for each in model.component_data_objects(pyo.Var)}
        values = self._values()
        if not values or not all(map(math.isfinite, values.values())):
            raise InputError(f"{self.path} holds no solution. Check that the solver found one.")
        for name in sorted(values.keys() - variables.keys() - _ADDED):
            raise self._misfit(f"The model has no variable {name}.")
        # Some solvers leave out zeros. A term that is constant is in no file.
        complete = 0 in values.values() or re.search(r"^# Columns \d", self.text, re.MULTILINE)
        for output in model.outputs if complete else ():
            for each in compress(output_variables(model, output), map(any, job.problem.design.T)):
                if not each.fixed and names[each] not in values:
                    raise self._misfit(f"It has no value for {names[each]}.")
        for name, variable in variables.items():
            if not variable.fixed:
                variable.set_value(values.get(name), skip_validation=True)
        return read_result(model, self.name, Status.FEASIBLE)

    def _values(self) -> dict[str, float]:
        """The lines of ``name value``. In HiGHS's format they are the columns of the primal solution."""
        values: dict[str, float] = {}
        begun = not self.text.startswith("Model status")
        for number, line in enumerate(self.text.partition("\n# Rows ")[0].split("\n"), 1):
            if begun and not _REMARK.match(line):
                entry = _ENTRY.fullmatch(line)
                if not entry or entry[1] in values:
                    raise InputError(
                        f"Line {number} of {self.path} is not a new name and a number: {line[:60]!r}. Give "
                        "lines of `name value`, or HiGHS's solution in its default style."
                    )
                values[entry[1]] = float(entry[2])
            begun = begun or line.startswith("# Columns")
        return values

    def _misfit(self, reason: str) -> InputError:
        return InputError(
            f"{self.path} is not a solution of this model. {reason} Give the data and the settings of the "
            "export, and have the solver write all of its digits."
        )
