"""Any other solver that Pyomo knows, by name."""

import io
import logging
import math
import re
from collections.abc import Mapping
from contextlib import nullcontext, redirect_stdout, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept

from intframe.contract import InfeasibleError, InputError, Job, Result, SolveError, Solver, Status, setting
from intframe.contract.modelling import gap_is_closed, read_result, user_constraints
from intframe.solvers.highs import Highs


@dataclass(frozen=True)
class _Traits:
    """What a family of solvers calls its options, and what Pyomo does not say about it.

    `tolerances` are tight enough for the core's checks. `nonlinear` is the kind of optimum that it finds in a
    nonlinear model: local, global, or none if it takes no such model.
    """

    seconds: str = ""
    gap: str = ""
    threads: str = ""
    tolerances: Mapping[str, Any] = field(default_factory=dict)
    nonlinear: str = "none"
    duals: bool = True


_TRAITS = {
    "cbc": _Traits("sec", "ratioGap"),
    "cplex": _Traits("timelimit", "mip_tolerances_mipgap", "threads"),
    "glpk": _Traits("tmlim", "mipgap"),
    "gurobi": _Traits(
        "TimeLimit", "MIPGap", "Threads", {"IntFeasTol": 1e-9, "FeasibilityTol": 1e-8, "BarConvTol": 1e-10}
    ),
    "highs": _Traits("time_limit", "mip_rel_gap"),
    "ipopt": _Traits("max_cpu_time", tolerances={"tol": 1e-10}, nonlinear="local"),
    "scip": _Traits("limits/time", "limits/gap", "", {"numerics/feastol": 1e-8}, "global", duals=False),
    "xpress": _Traits("maxtime", "miprelstop", "threads"),
}
_UNKNOWN = _Traits(nonlinear="local", duals=False)

_BAD_OPTION = re.compile(
    r"^.*(unknown (parameter|keyword|option)|no (parameters? )?match|not a valid|unrecognized"
    r"|invalid (option|value|parameter)).*$",
    re.IGNORECASE | re.MULTILINE,
)
"""What solvers print about an option that they then ignore."""


@dataclass
class PyomoSolver(Solver):
    """A solver that Pyomo can drive, such as `glpk`, `scip`, `gurobi` or `ipopt`."""

    name: str

    @property
    def _traits(self) -> _Traits:
        return next((_TRAITS[word] for word in self.name.split("_") if word in _TRAITS), _UNKNOWN)

    def installed(self) -> bool:
        """Whether Pyomo knows the name and can run the solver."""
        # Pyomo would try an unknown name as the path of a program.
        with _silenced():
            return self.name in pyo.SolverFactory and bool(pyo.SolverFactory(self.name).available(False))

    def refusal(self, job: Job) -> str | None:
        # Only Pyomo's older interfaces say what they can do. The others fail with their own message.
        can, asked = getattr(pyo.SolverFactory(self.name), "has_capability", None), job.matrices().demands
        if "nonlinear" in asked and self._traits.nonlinear == "none" and "minlp" not in self.name:
            return f"it takes no {asked['nonlinear']}"
        for capability, words in asked.items():
            if capability != "nonlinear" and can and can("linear") and not can(capability):
                return f"it takes no {words}"
        return None

    def check_options(self, options: Mapping[str, Any]) -> None:
        """Many solvers only print a line about a bad option, so each is tried on a model of one variable."""
        if self._traits is _TRAITS["highs"]:  # which does not even print one
            Highs().check_options(options)
        for key, value in options.items():
            model, log = pyo.ConcreteModel(), io.StringIO()
            model.x = pyo.Var(bounds=(0, 2))
            model.least = pyo.Constraint(expr=model.x >= 1)
            model.objective = pyo.Objective(expr=model.x)
            failure = ""
            try:
                self._call(pyo.SolverFactory(self.name), model, {key: value}, log)
            except SolveError as error:
                failure = error.message
            complaint = _BAD_OPTION.search(log.getvalue())
            if complaint or failure:
                words = complaint[0].strip() if complaint else failure
                raise InputError(f"The solver {self.name} does not take the option {key}={value}. {words}")

    def solve(self, job: Job) -> Result:
        model, solver, asked = job.model, pyo.SolverFactory(self.name), job.matrices().demands
        if user_constraints(model) and self._traits.duals and job.matrices().is_plain:
            model.del_component("dual")
            model.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
        keywords: dict[str, Any] = {}
        started = "integer" in asked and job.matrices().point() is not None
        if started and getattr(solver, "warm_start_capable", bool)():
            keywords["warmstart"] = True
        notes = []
        if math.isfinite(job.deadline) and not self._traits.seconds:
            keywords["timelimit"] = math.ceil(job.remaining())
            # Pyomo's newer interfaces pass that on. The older ones ignore it, or end the solver's process.
            if "time_limit" not in getattr(solver, "config", ()):
                notes.append(
                    f"The time limit cannot be passed to the solver {self.name}, which may overrun it. "
                    f"Give the solver's own option with {setting('solver_options')}."
                )
        log = io.StringIO() if job.log else None
        try:
            answer = self._call(solver, model, self._options(job, "integer" in asked), log, **keywords)
        finally:
            if job.log and log:
                job.log(log.getvalue())
        result = self._read(job, answer, asked)
        return replace(result, notes=(*notes, *result.notes))

    def _options(self, job: Job, integers: bool) -> dict[str, Any]:
        """intframe's options under this solver's names for them. The user's options override them."""
        traits = self._traits
        own = {**traits.tolerances, traits.threads: job.threads}
        if math.isfinite(job.deadline):
            own[traits.seconds] = max(math.ceil(job.remaining() - 0.5), 1)  # some take only whole seconds
        if integers:
            own[traits.gap] = job.gap
        taken = {"", *map(str.lower, job.options)}
        return {key: value for key, value in own.items() if key.lower() not in taken} | dict(job.options)

    def _call(
        self, solver: Any, model: Any, options: Mapping[str, Any], log: io.StringIO | None, **keywords: Any
    ) -> Any:
        """Pyomo's results, with any solution loaded into the model."""
        with _silenced(), nullcontext() if log is None else redirect_stdout(log):
            try:
                solver.options.update({key: _typed(value) for key, value in options.items()})
                answer = solver.solve(model, load_solutions=False, tee=log is not None, **keywords)
                if len(answer.solution) and answer.solver.status != "error":
                    model.solutions.load_from(answer)
            except Exception as error:
                raise SolveError(f"The solver {self.name} failed: {error}") from error
        return answer

    def _read(self, job: Job, answer: Any, asked: Mapping[str, str]) -> Result:
        ended, model = str(answer.solver.termination_condition), job.model
        if ended == "infeasible":
            raise InfeasibleError("No model meets the constraints.")
        # A solver that runs in this process takes Ctrl-C for itself.
        message = f"{ended} {getattr(answer.solver, 'termination_message', '')}"
        interrupted = re.search("userInterrupt|interrupted|by the user", message) is not None
        if not len(answer.solution) or answer.solver.status == "error" or "nbounded" in ended:
            if interrupted:
                raise KeyboardInterrupt
            raise SolveError(f"The solver {self.name} ended without a solution ({ended}).")
        result = replace(read_result(model, self.name, Status.FEASIBLE), interrupted=interrupted)
        proved = ended in ("optimal", "globallyOptimal")
        if self._traits.nonlinear == "local" and ("nonlinear" in asked or job.matrices().nonconvex_part):
            note = f"The model is not known to be convex, so the optimum of {self.name} may be only local."
            return replace(result, notes=(note,))
        bound = _dual_bound(answer) if "integer" in asked else None
        if bound is not None:
            rows = len(job.problem)
            proved = proved and gap_is_closed(rows * pyo.value(model.objective), rows * bound)
        elif "integer" in asked:  # a looser gap ends as "optimal" too
            proved = proved and not job.gap and self._traits.gap not in job.options
        return replace(result, status=Status.OPTIMAL if proved else Status.FEASIBLE, bound=bound)


def _silenced() -> Any:
    """A context in which Pyomo logs nothing. It logs to standard output, which is kept for results."""
    return LoggingIntercept(module="pyomo", level=logging.CRITICAL)


def _dual_bound(answer: Any) -> float | None:
    """Pyomo keeps SCIP's bound in another place than the other solvers'."""
    bounds = (getattr(answer.solver, "dual_bound", None), answer.problem.lower_bound)
    return next((float(b) for b in bounds if isinstance(b, int | float) and abs(b) < 1e19), None)


def _typed(value: Any) -> Any:
    """Text from the command line as a number, where it is one."""
    for kind in (int, float) if isinstance(value, str) else ():
        with suppress(ValueError):
            return kind(value)
    return value
