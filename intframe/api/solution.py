"""Another solver's solution of an exported model, read back as the answer of a fit."""

import math
import re
from dataclasses import replace
from itertools import compress
from pathlib import Path

from intframe.api.export import exported, names_in_files
from intframe.contract import InputError, Job, Result, SolveError, Solver, Status, setting
from intframe.contract.modelling import output_variables, pyo, read_result
from intframe.contract.notes import note, quietly
from intframe.fit.candidate import Prepared, Trial
from intframe.fit.recipe import Recipe
from intframe.solvers.checks import checked_result
from intframe.solvers.session import SolverSession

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
