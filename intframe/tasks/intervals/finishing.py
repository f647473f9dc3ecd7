"""What a model of prediction intervals learns after its solve: its floor, calibration and confidence."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from intframe.contract import (
    EDGE_TOLERANCE,
    Array,
    Calibrator,
    Dataset,
    HeldOut,
    InputError,
    by_stratum,
    covered,
    group_codes,
    rows_to_calibrate,
    sample,
    setting,
)
from intframe.contract.notes import note, quietly
from intframe.contract.sampling import effective_groups, effective_rows
from intframe.fit.calibration import CalibrationPlan, quantiles_for
from intframe.fit.constraints.reports import needs_shift
from intframe.fit.gaps import possible_values
from intframe.fit.model import HeldOutPredictions, finite
from intframe.fit.task import Solution
from intframe.tasks.intervals.confidence import Confidence, Source
from intframe.tasks.intervals.estimate import Estimate
from intframe.tasks.intervals.guarantees import Sample
from intframe.tasks.intervals.masses import Mass
from intframe.tasks.intervals.predictor import FLOOR, BandPredictor, Calibration, Edges, largest_stretch
from intframe.tasks.intervals.targets import fitted_targets

_CONFIDENCE_ROWS, _ROWS_A_TERM = 6_000, 50
_SIZED_ROWS = 2_500


def finished(solution: Solution) -> BandPredictor:
    """The predictor of a solved fit."""
    linear, settings, rows = solution.linear, solution.settings, solution.rows
    outputs = linear.on_terms(solution.terms)
    half = np.maximum(outputs[1], 0) / 2
    mean_half, unit = float(np.average(half, weights=rows.weights)), solution.scaling.unit
    fitted = linear.target.fitted(linear.target.closed(rows))
    centre = outputs[0] + (linear.target.forward(rows.around) if len(rows.around) else 0)

    for_bounds = None
    if linear.target.is_linear and settings.side == "both" and not (linear.basis.learns or len(rows.groups)):
        missed = ~covered(centre - half, centre + half, fitted.lower, fitted.upper, unit)
        error = float(np.average(missed, weights=rows.weights))
        for_bounds = Sample(effective_rows(rows.weights), error, 2 * mean_half, 2 * float(half.max()))
    size = mean_half if mean_half > 1e-9 * unit else unit  # no width at all still needs one
    # Around the user's predictions, a stretch would multiply the centre's coefficients too.
    shifts = needs_shift(linear.constraints) or bool(linear.constraints and len(rows.around))
    # The user's own predictions stay, and so does a centre that constraints bind.
    estimates = solution.is_auto and not (len(rows.around) or settings.constraints)
    predictor = BandPredictor(
        **vars(linear),
        coverage=settings.levels if isinstance(settings.coverage, Sequence) else settings.coverage,
        floor=FLOOR * size,
        step=size if shifts else 0.0,
        side=settings.side,
        tails=settings.tails,
        integer=bool(settings.integer),
        margin=_margin(solution, fitted, centre, half),
        anchored=bool(len(rows.around)),
        delay=settings.delay,
        sample=for_bounds,
        clock=solution.split.clock,
        digest=solution.split.rows.digest(),
        estimate=Estimate.learn(solution) if estimates else None,
    )
    if settings.delay > 1 and solution.split.plan.kind.holds_out != "latest":
        note(f"{setting('delay')} changes nothing in a fit without {setting('calibration', 'online')}.")
    chosen = sample(len(rows), _CONFIDENCE_ROWS)
    training = HeldOutPredictions(rows.take(chosen), outputs[:, chosen])
    possible = possible_values(
        solution.split.schema, rows, predictor.outputs, inside=settings.terms is not None
    )
    predictor = replace(predictor, possible=possible)
    if settings.budget is not None and linear.target.counts:
        predictor = _spending_budget(predictor, rows, solution.terms, settings.budget)
        training = HeldOutPredictions(training.rows, predictor.on_terms(solution.terms[chosen]))
        return _with_confidence(predictor, "training", [training])
    if solution.calibration is not None:
        predictor = _with_masses(predictor, HeldOutPredictions(rows, outputs), solution.is_auto)
        # The confidence needs many misses, so it learns from training rows too if overfitting is slight.
        independent = effective_groups(training.rows.weights, training.rows.groups)
        plenty = independent >= _ROWS_A_TERM * (1 + len(linear.terms))
        more = training if plenty and solution.split.plan.kind.holds_out == "random" else None
        unseen, plan = solution.calibration, solution.split.plan
        if solution.is_auto and settings.calibration is None and predictor.holds_edges:
            unseen = _without_sure_rows(predictor, unseen)
            plan = replace(plan, exchangeable=plan.exchangeable and unseen is solution.calibration)
        return calibrated(predictor, unseen, plan, more)
    source: Source = "training" if solution.tuning is None else "cross-validation"
    return _with_confidence(predictor, source, [solution.tuning or training])


def _spending_budget(predictor: BandPredictor, rows: Dataset, terms: Array, budget: float) -> BandPredictor:
    """Rounding the edges of counts inwards saves width, so the widths grow until that is spent again."""

    def stretched(factor: float) -> BandPredictor:
        coefficients = predictor.result.coefficients * [[1], [factor]]
        return replace(predictor, result=replace(predictor.result, coefficients=coefficients))

    def edges(factor: float) -> Edges:
        own = stretched(factor)
        predicted = quietly(own.intervals(rows, own.on_terms(terms)).at_level, None)
        return predicted.lower, predicted.upper

    return stretched(largest_stretch(edges, budget, rows.weights, in_steps=True))


def calibrated(
    predictor: BandPredictor,
    unseen: HeldOutPredictions,
    plan: CalibrationPlan,
    more: HeldOutPredictions | None = None,
    joint: HeldOut | None = None,
) -> BandPredictor:
    """The predictor calibrated for its own coverages.

    `more` are further rows, for the confidence alone. `joint` holds the scores of several targets together.
    """
    rows, coverage = unseen.rows, max(predictor.levels)
    predictor = replace(predictor.allowing_for(rows), follows_drift=plan.kind.holds_out == "latest")
    calibrator, held = plan.fit(joint or held_out(predictor, unseen), coverage)
    goals = quantiles_for(coverage, predictor.side, predictor.tails)
    quantiles = np.array(
        [np.broadcast_to(calibrator.quantile(held.bands, *goal), len(held)) for goal in goals]
    )
    strata, groups = dict(by_stratum(rows.strata)), group_codes(len(rows), rows.groups)
    uniform = all(np.ptp(quantiles[:, own]) == 0 for own in strata.values())
    factors = {
        value: float(quantiles[0, own][0] if uniform else quantiles[:, own].mean())
        for value, own in strata.items()
    }
    moved = predictor.anchored or predictor.follows_drift or np.any(calibrator.shift(held.bands))
    promises = plan.kind.guarantee is not Calibrator.guarantee
    calibration = Calibration(
        coverage=coverage,
        factor=max(factors.values()),
        factors=factors if len(rows.strata) else {},
        rows=len(rows),
        groups=min(len(np.unique(groups[own])) for own in strata.values()),
        exact=calibrator.is_exact(held),
        mean_width=None,
        guarantee=calibrator.guarantee(held, coverage) + _conditions(predictor, rows, plan.given) * promises,
        uniform=uniform and not moved,
        one_end=predictor.side != "both" and bool((rows.lower != rows.upper).any()),
    )
    latest = {value: float(rows.times[own].max()) for value, own in strata.items() if len(rows.times)}
    if predictor.clock is not None:
        latest = {"": float(rows.features[:, predictor.clock].max())}
    predictor = replace(predictor, calibration=calibration, calibrator=calibrator, latest=latest)
    predicted = quietly(predictor.intervals(rows, unseen.outputs).at_level, coverage)
    width = finite(np.average(predicted.upper - predicted.lower, weights=rows.weights))
    predictor = replace(predictor, calibration=replace(calibration, mean_width=width))
    return _with_confidence(predictor, "calibration", [unseen, more] if more else [unseen])


def held_out(predictor: BandPredictor, unseen: HeldOutPredictions) -> HeldOut:
    """Labelled rows as a calibrator sees them."""
    target = predictor.target
    rows = fitted_targets(unseen.rows, target, predictor.side, predictor.integer)
    open_ended = np.isinf(rows.lower) | np.isinf(rows.upper)
    if open_ended.any():
        raise InputError(
            f"No interval covers the open target on {rows.where(open_ended)}. Close it with {setting('min')} "
            f"and {setting('max')}, or fit one bound with {setting('side')}."
        )
    bands = predictor.intervals(rows, unseen.outputs).bands
    # Edges are cut to the target's limits, so a target at a limit is never missed on its inner side.
    least, greatest = target.forward(np.array(target.limits))
    lower = np.where(rows.lower >= greatest, np.maximum(rows.lower, bands.centre), rows.lower)
    upper = np.where(rows.upper <= least, np.minimum(rows.upper, bands.centre), rows.upper)
    goals = [
        goal
        for level in sorted(predictor.levels)
        for goal in quantiles_for(level, predictor.side, predictor.tails)
    ]
    return HeldOut(bands, lower, upper, rows.weights, tuple(goals), rows.groups, delay=predictor.delay)


def _conditions(predictor: BandPredictor, rows: Dataset, given: bool) -> str:
    """What a guarantee rests on that no fit can check."""
    dated = len(rows.times) or predictor.clock is not None
    conditions = {
        " A row counts as covered only if all its targets are.": predictor.joint,
        " That holds only if your own model was not fitted to those rows.": predictor.anchored,
        " That holds only if this model was fitted to none of those rows.": given,
        " Nothing is promised for later rows, which may have drifted.": dated and not predictor.follows_drift,
    }
    return "".join(text for text, applies in conditions.items() if applies)


def _with_masses(predictor: BandPredictor, training: HeldOutPredictions, auto: bool) -> BandPredictor:
    """With the point masses of the training targets. A named method gets those at a given limit."""
    target, rows = predictor.target, predictor.target.closed(training.rows)
    bands, level = predictor.intervals(rows, training.outputs).bands, max(predictor.levels)
    ends: dict[Literal["lower", "upper"], float | None] = {"lower": target.min, "upper": target.max}
    found = [
        Mass.learn(rows, bands, target, side, level) for side, end in ends.items() if auto or end is not None
    ]
    return replace(predictor, masses=tuple(m for m in found if m and (auto or m.value == ends[m.side])))


def _without_sure_rows(predictor: BandPredictor, unseen: HeldOutPredictions) -> HeldOutPredictions:
    """Without the rows that a point mass alone covers often enough, if plenty are left.

    They are covered more often than was asked, and calibration would make the other rows pay for that.
    """
    bands, level = predictor.intervals(unseen.rows, unseen.outputs).bands, max(predictor.levels)
    kept = np.ones(len(bands), bool)
    for mass in predictor.masses:
        kept &= mass.chance(bands) < level
    if (
        kept.all()
        or len(bands.strata)
        or effective_rows(unseen.rows.weights[kept]) < 10 * rows_to_calibrate(level)
    ):
        return unseen
    return HeldOutPredictions(unseen.rows.take(kept), unseen.outputs[:, kept])


def _with_confidence(
    predictor: BandPredictor, source: Source, parts: list[HeldOutPredictions]
) -> BandPredictor:
    tables = []
    for part in parts:
        bands = predictor.intervals(part.rows, part.outputs).reference()
        scores = replace(held_out(predictor, part), bands=bands).scores(predictor.side)
        tables.append((bands.centre, (bands.below + bands.above) / 2, scores, part.rows.weights))
    return replace(predictor, confidence=Confidence.learn(source, *np.hstack(tables)))


def _margin(solution: Solution, rows: Dataset, centre: Array, half: Array) -> float:
    """Enough to bring in every training row that a solver left on an edge, whatever the rounding."""
    outside = np.r_[centre - half - rows.lower, rows.upper - centre - half]
    # Under a budget, the edges are padded by the solver's tolerance only for 0/1 objectives.
    promised = solution.settings.budget is None or solution.method.objective_degree(solution.problem) == 0
    on_edge = outside[outside <= (2 * EDGE_TOLERANCE if promised else 1e-10) * solution.scaling.unit]
    # The rounding of a sum follows the size of its terms, which may cancel.
    sizes = np.abs(solution.terms[sample(len(rows), _SIZED_ROWS)]).mean(axis=0)
    rounding = 1e-14 * (np.abs(solution.linear.result.coefficients) @ np.r_[1, sizes]).sum()
    return float(
        on_edge.max(initial=0.0) + rounding + 1e-14 * (np.median(np.abs(centre)) + solution.scaling.unit)
    )
