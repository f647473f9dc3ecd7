"""A fitted model of interval targets."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from intframe.contract import Array, Bands, Dataset, ErrorModel, Loss, Metric, PBox, Predictions, Side
from intframe.contract.errors import InputError, either, note, quietly, setting, with_flags
from intframe.fit.calibration import checked_coverage, checked_share
from intframe.fit.model import Predictor, Query, finite, percent
from intframe.tasks.targets.conditional import Conditional
from intframe.tasks.targets.estimates import Estimates, Limits

OPEN_SCORE = 1e100
"""Stands for the infinite score of an open end, since a model file holds only finite numbers."""

_BOOTSTRAP = either("call bootstrap(X, y)", "give summary the training data after the model")


@dataclass(frozen=True)
class Bound:
    """A calibrated one-sided bound: its side, its levels, and the calibration's rows and promise."""

    side: Side
    coverage: float | tuple[float, ...]
    rows: int
    guarantee: str


@dataclass(frozen=True, eq=False, kw_only=True)
class PointPredictor(Predictor):
    """One number for each row, and for a box, its range.

    Attributes
    ----------
    loss : Loss
        That of the lower and upper risk.
    censoring : dict or None
        How many targets were exact, open below, open above and bracketed. Format 1 did not keep that.
    penalties : tuple of str
        Those that shrank a slope.
    error_model : ErrorModel or None
        In the units of `result`, if the method fits a likelihood. The outputs are then the location and
        log sigma.
    one_sample : tuple of float or None
        The location and sigma of the same likelihood without any feature.
    estimates : Estimates or None
        If the fit gave standard errors.
    """

    loss: Loss
    censoring: dict[str, int] | None = None
    penalties: tuple[str, ...] = ()
    error_model: ErrorModel | None = None
    one_sample: tuple[float, float] | None = None
    estimates: Estimates | None = None
    bound: Bound | None = None

    @property
    def _coefficients(self) -> Array:
        own = self.result.coefficients
        if self.error_model is None:
            return own
        log_scale = self.error_model.log_scale
        return np.vstack([own, np.pad(log_scale, (0, own.shape[1] - len(log_scale)))])

    def conditional(self, outputs: Array) -> Conditional:
        """The distributions of rows with these outputs, for a model that has a likelihood."""
        assert self.error_model is not None
        return Conditional(self.error_model.distribution, outputs[0], _sigma(outputs), self.target)

    def bands(self, outputs: Array) -> Bands:
        """The predictions as a calibrator sees them: a score counts sigmas, or without any, units."""
        sigma = _sigma(outputs)
        return Bands(outputs[0], sigma, sigma)

    def predict(self, rows: Dataset, outputs: Array | None = None) -> Predictions:
        outputs = self.outputs(rows) if outputs is None else outputs
        predicted = Predictions(self.target.restore(outputs[0]), loss=self.loss)
        if len(rows.radii):
            spread = rows.radii @ np.abs(self.result.coefficients[0, 1:])
            lower, upper = self.target.restore(outputs[0] - spread), self.target.restore(outputs[0] + spread)
            return replace(predicted, lower=lower, upper=upper)
        if self.error_model and len(rows.lower):
            own = self.conditional(outputs)
            predicted = replace(predicted, log_likelihood=own.log_likelihood(rows))
            if self.one_sample:
                location, sigma = np.outer(self.one_sample, np.ones(len(rows)))
                constant = replace(own, location=location, sigma=sigma).log_likelihood(rows)
                predicted = replace(predicted, constant_log_likelihood=constant)
        return predicted

    def columns(self, rows: Dataset, query: Query) -> dict[str, Any]:
        self._check_query(query)
        outputs = self.outputs(rows)
        predicted = self.predict(replace(rows, lower=rows.lower[:0]), outputs)
        columns = {"prediction": predicted.prediction}
        if len(rows.radii):
            return columns | {"lower": predicted.lower, "upper": predicted.upper}
        coverage = self.bound.coverage if self.bound else ()
        if query.coverage is not None:
            coverage = checked_coverage(query.coverage, False)
        for level in np.ravel(coverage).tolist():
            suffix = f"_{percent(level)}" * isinstance(coverage, tuple)
            edges = self._edges(outputs, below_1("coverage", level))
            columns[f"lower{suffix}"], columns[f"upper{suffix}"] = edges
        if self.error_model:
            terms = None if query.limits is None else self.basis.transform(rows.features)
            columns |= self._estimated(self.conditional(outputs), terms, query)
        if query.impute:
            columns["imputed"] = self.conditional(outputs).imputed(rows)
        return columns

    def _estimated(self, own: Conditional, terms: Array | None, query: Query) -> dict[str, Array]:
        """The mean, quantiles and chance that are asked for, and given the `terms`, their limits."""
        levels = [below_1("quantile", level) for level in query.quantiles]
        if len(set(levels)) < len(levels):
            raise InputError(f"Give different quantiles, not {levels}.")
        # Each has its function, and but for the mean, its distance from the location.
        asked: dict[str, tuple[Callable[[Conditional], Array], Array | None]] = {}
        if query.mean:
            asked["mean"] = Conditional.mean, None
        for level in levels:
            asked[f"q_{percent(level)}"] = partial(Conditional.quantile, level=level), own.offset(level)
        if query.exceeds is not None:
            distance = self.target.forward(np.array(query.exceeds)) - own.location
            distance[np.isinf(distance)] = 0  # The chance is certain there.
            asked["exceeds"] = partial(Conditional.exceedance, threshold=query.exceeds), distance
        if terms is None:
            return {name: value(own) for name, (value, _) in asked.items()}

        estimates, design = self.covaried(query.errors), np.insert(terms, 0, 1.0, axis=1)
        design = design @ np.linalg.inv(self.basis.as_named(np.eye(design.shape[1]))).T
        location = np.hstack([design, 0 * design])[:, estimates.places]
        log_sigma = np.hstack([0 * design, design])[:, estimates.places]
        limits, columns = Limits.of(estimates, location, log_sigma, query.wald), {}
        tail = (1 - below_1("confidence level", query.limits)) / 2
        asked = asked or {"prediction": (lambda moved: self.target.restore(moved.location), 0 * own.sigma)}
        for name, (value, offset) in asked.items():
            columns[name], in_sigmas = value(own), name == "exceeds"
            distances = limits.distances(tail, own.change(limits.slope, offset, in_sigmas), in_sigmas)
            columns[f"{name}_lower"], columns[f"{name}_upper"] = own.moved(value, distances)
        return columns

    def covaried(self, errors: str | None = None) -> Estimates:
        """The estimates with "model" or "robust" errors, or their own. A fit without any is refused."""
        if self.estimates is None:
            raise InputError(self.why_no_errors)
        return self.estimates.using(errors)

    @property
    def why_no_errors(self) -> str:
        """Sentences for a model without `estimates`."""
        if self.basis.learns:
            return (
                f"The {self.basis.name} basis is learned from the rows, so it has no standard errors. "
                f"Fit with {setting('basis', 'linear')}."
            )
        if self.error_model and self.result.notes:
            return f"There are no standard errors. {' '.join(self.result.notes)}"
        if self.shrinkage:
            return f"{self.shrinkage} Only that has standard errors."
        unpenalised = f", best after a fit with {setting('l2', 0)}" * bool(self.penalties)
        return (
            f"The model holds no standard errors. For bootstrap errors, {_BOOTSTRAP}{unpenalised}. "
            f"Or fit again, with {setting('method', 'tobit')}."
        )

    def one_sample_mean(
        self, level: float = 0.95, errors: str | None = None, wald: bool = False
    ) -> dict[str, Any] | None:
        """For a model without terms, its mean and the one-sided upper confidence limit, if it has them."""
        if self.terms or not self.error_model:
            return None
        terms, query = np.empty((1, 0)), Query(mean=True, limits=2 * level - 1, errors=errors, wald=wald)
        try:
            found = quietly(self._estimated, self.conditional(self.on_terms(terms)), terms, query)
        except InputError:
            return None
        return {"estimate": finite(found["mean"][0]), "upper": finite(found["mean_upper"][0]), "level": level}

    def functions(self) -> dict[str, Array]:
        functions = {"prediction": self.result.coefficients[0]}
        if self.error_model and len(self.error_model.log_scale) > 1:
            functions["log(sigma)"] = self.error_model.log_scale
        return functions

    @property
    def level(self) -> float | None:
        return float(np.max(self.bound.coverage)) if self.bound else None

    @property
    def shrinkage(self) -> str | None:
        """A sentence for a likelihood that was penalised."""
        if not (self.penalties and self.error_model):
            return None
        remedy = " and ".join(setting(name, 0) for name in self.penalties)
        return f"The estimates are shrunk by a penalty. A fit with {remedy} gives the maximum likelihood."

    def summary(self) -> dict[str, Any]:
        report: dict[str, Any] = {"censoring": self.censoring, "mean": self.one_sample_mean()}
        if self.shrinkage:
            report["note"] = with_flags(self.shrinkage)
        if self.bound:
            report |= {"coverage": self.level, "side": self.bound.side}
            held = {"rows": self.bound.rows, "guarantee": self.bound.guarantee}
            report["calibration"] = {"coverage": self.level, **held, "mean_width": None, "factors": {}}
        return report

    def remarks(self) -> list[str]:
        return ["The sigma above is its value at the mean of the terms."] if len(self.functions()) > 1 else []

    def report(self, rows: Dataset, predicted: Predictions, metrics: Iterable[Metric]) -> dict[str, Any]:
        if len(rows.entries):
            note("Only the likelihood allows for delayed entry, so the other metrics are left out.")
        if self.bound is None or self.level is None:
            return {}
        # Only a row whose whole interval is within the bound is known to be covered.
        (lower, upper), rows = self._edges(self.outputs(rows), self.level), self.measured(rows)
        covered = lower <= rows.lower if self.bound.side == "lower" else rows.upper <= upper
        return {"coverage": rows.mean(covered)}

    def check(self) -> None:
        if len(self.result.outputs) != 1 or (self.bound is None) != (self.calibrator is None):
            raise ValueError("the outputs do not suit the task")
        errors, sizes = self.error_model, [(1,), (1 + len(self.terms),)]
        if errors and not (errors.log_scale.shape in sizes and errors.distribution.df > 0):
            raise ValueError("the error model does not suit the terms")
        if (estimates := self.estimates) and estimates.roots:
            lines, known = len(estimates.lines), range(2 * (1 + len(self.terms)))
            whole = {len(root) for root in estimates.roots.values()} == {4 * lines * (lines + 1)}
            if not (whole and estimates.rows > 0 and sum(j in known for j in estimates.places) == lines):
                raise ValueError("the covariance does not match the estimates")

    def residual_pbox(self, rows: Dataset) -> PBox:
        """The p-box of the residuals `y - prediction`, over each row's box if it has one."""
        return PBox(*quietly(self.predict, rows).residuals(self.measured(rows)), rows.weights)

    def _check_query(self, query: Query) -> None:
        reason = "it predicts one number for each row, and not prediction intervals"
        asked = ("coverage", "quantiles", "exceeds", "impute", "mean")
        query.allow(*asked, "limits", "errors", "wald", because=reason)
        if query.limits is None:
            query.allow(*asked, because=f"that needs {setting('limits')}")
        if self.error_model is None or not self.error_model.estimated:
            reason = f"its method fits no distribution. Fit with {setting('method', 'tobit')}"
            reason = "its fit gave no estimate of sigma" if self.error_model else reason
            query.allow(*["coverage"] * bool(self.bound), because=reason)

    def _edges(self, outputs: Array, level: float) -> tuple[Array, Array]:
        """The calibrated bound if there is one, and else the likelihood's central interval."""
        if self.bound is None or self.calibrator is None:
            conditional = self.conditional(outputs)
            return conditional.quantile((1 - level) / 2), conditional.quantile((1 + level) / 2)
        bands, lower = self.bands(outputs), self.bound.side == "lower"
        score = self.calibrator.quantile(bands, level, self.bound.side)
        edge = bands.edge(np.where(score < OPEN_SCORE / 2, score, np.inf), "lower" if lower else "upper")
        # Targets that tie with a censoring limit lie exactly on the edge, and must stay within it.
        edge = self.target.restore(edge + (-1e-12 if lower else 1e-12) * (np.abs(edge) + bands.above))
        least, greatest = self.target.restore(np.array(-np.inf)), self.target.limits[1]
        return (edge, np.full_like(edge, greatest)) if lower else (np.full_like(edge, least), edge)


def _sigma(outputs: Array) -> Array:
    return np.exp(np.clip(outputs[1], -300, 300)) if len(outputs) > 1 else np.ones(outputs.shape[1])


def below_1(name: str, value: Any) -> float:
    level = checked_share(name, value)
    if level == 1:
        raise InputError(f"A {name} of 1 is infinitely far out. Give a lower one.")
    return level
