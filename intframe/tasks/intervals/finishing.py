"""What a model of prediction intervals learns after its solve: its floor, calibration and confidence."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from intframe.contract import EDGE_TOLERANCE, Array, Calibrator, Dataset, HeldOut, by_stratum, covered
from intframe.contract.errors import InputError, note, quietly, setting
from intframe.contract.sampling import effective_groups, effective_rows, rows_to_calibrate, sample
from intframe.fit.calibration import EDGES, CalibrationPlan
from intframe.fit.constraints.reports import needs_shift
from intframe.fit.gaps import possible_values
from intframe.fit.model import HeldOutPredictions, finite
from intframe.fit.task import Solution
from intframe.tasks.intervals.band import FLOOR, Calibration
from intframe.tasks.intervals.confidence import DeferredConfidence, Source
from intframe.tasks.intervals.guarantees import Sample
from intframe.tasks.intervals.masses import Mass
from intframe.tasks.intervals.predictor import BandPredictor, Intervals
from intframe.tasks.intervals.targets import Estimate, fitted_targets

_MOST_ROWS, _ROWS_A_TERM = 6_000, 50
"""The confidence learns from so many rows of each kind, and from training rows if each term has so many."""
_SIZED_ROWS = 1_000


def finished(solution: Solution) -> BandPredictor:
    """The predictor of a solved fit."""
    predictor, training = uncalibrated(solution)
    settings, rows, plan, unseen = solution.settings, solution.rows, solution.split.plan, solution.unseen
    if unseen is None:
        seen = solution.tuning or training
        if settings.budget is not None and predictor.target.counts:
            # The edges of counts are rounded inwards, so the widths are stretched to spend the budget then.
            intervals = predictor.intervals(rows, predictor.on_terms(solution.terms))
            factor = (1 - 1e-9) * intervals.stretch_for(settings.budget)  # safely short of the next step
            stretch = np.array([[1], [factor]])
            result = replace(predictor.result, coefficients=stretch * predictor.result.coefficients)
            predictor = replace(predictor, result=result, margin=min(factor, 1) * predictor.margin)
            seen = replace(seen, outputs=stretch * seen.outputs)
        return _with_confidence(predictor, "cross-validation" if solution.tuning else "training", seen)

    if settings.is_auto and settings.calibration is None and predictor.holds_edges:
        unseen = _without_sure_rows(predictor, unseen)
        plan = replace(plan, exchangeable=plan.exchangeable and unseen is solution.unseen)
    # The confidence needs many misses, so it learns from training rows too if overfitting is slight.
    plenty = effective_groups(rows.weights, rows.groups) >= _ROWS_A_TERM * (1 + len(predictor.terms))
    more = [training] if plenty and plan.kind.holds_out == "random" else []
    return calibrated(predictor, unseen, plan, more)


def uncalibrated(solution: Solution) -> tuple[BandPredictor, HeldOutPredictions]:
    """The predictor with all that the training rows tell but the confidence, and its outputs for them."""
    linear, settings, rows, split = solution.linear, solution.settings, solution.rows, solution.split
    outputs, target, unit = linear.on_terms(solution.terms), linear.target, solution.scaling.unit
    half, fitted = np.maximum(outputs[1], 0) / 2, target.fitted(target.closed(rows))
    mean_half, anchored = rows.mean(half), bool(len(rows.around))
    centre = outputs[0] + (target.forward(rows.around) if anchored else 0)

    for_bounds = None
    if target.is_linear and settings.side == "both" and not (linear.basis.learns or len(rows.groups)):
        missed = ~covered(centre - half, centre + half, fitted.lower, fitted.upper, unit)
        error = rows.mean(missed)
        for_bounds = Sample(effective_rows(rows.weights), error, 2 * mean_half, 2 * float(half.max()))
    if settings.delay > 1 and split.plan.kind.holds_out != "latest":
        note(f"{setting('delay')} changes nothing in a fit without {setting('calibration', 'online')}.")
    size = mean_half if mean_half > 1e-9 * unit else unit  # no width at all still needs one
    # Around the user's predictions, a stretch would multiply the centre's coefficients too.
    shifts = needs_shift(linear.constraints) or (linear.constraints and anchored)
    # The user's own predictions stay, and so does a centre that constraints bind.
    estimates = settings.is_auto and not (anchored or settings.constraints)
    predictor = BandPredictor(
        **vars(linear),
        coverage=settings.levels if isinstance(settings.coverage, Sequence) else settings.coverage,
        floor=FLOOR * size,
        step=size if shifts else 0.0,
        side=settings.side,
        tails=settings.tails,
        integer=bool(settings.integer),
        margin=_margin(solution, fitted, centre, half),
        anchored=anchored,
        sample=for_bounds,
        possible=possible_values(split.schema, rows, linear.outputs, inside=settings.terms is not None),
        clock=split.clock,
        digest=split.rows.digest(),
        estimate=Estimate.learn(solution) if estimates else None,
    )
    if solution.unseen:
        predictor = replace(predictor, masses=_masses(predictor.intervals(rows, outputs), settings.is_auto))
    return predictor, HeldOutPredictions(rows, outputs)


def calibrated(
    predictor: BandPredictor,
    unseen: HeldOutPredictions,
    plan: CalibrationPlan,
    more: Sequence[HeldOutPredictions] = (),
    joint: tuple[Calibrator, HeldOut] | None = None,
) -> BandPredictor:
    """The predictor calibrated for its own coverages.

    `more` are further rows, for the confidence alone. `joint` is the plan's fit to several targets together.
    """
    rows, coverage, strata = unseen.rows, max(predictor.levels), dict(by_stratum(unseen.rows.strata))
    predictor = replace(predictor.allowing_for(rows), follows_drift=plan.kind.holds_out == "latest")
    calibrator, held = joint or plan.fit(held_out(predictor.intervals(rows, unseen.outputs)), coverage)
    latest = {value: float(rows.times[own].max()) for value, own in strata.items() if len(rows.times)}
    if predictor.clock is not None:
        latest = {"": float(rows.features[:, predictor.clock].max())}
    predictor = replace(predictor, calibrator=calibrator, latest=latest)

    scores = (calibrator.quantile(held.bands, *goal) for goal in predictor.goals(coverage))
    quantiles = np.array([np.broadcast_to(each, len(held)) for each in scores])
    factors = {value: float(np.median(quantiles[:, own])) for value, own in strata.items()}
    moved = predictor.anchored or predictor.follows_drift or np.any(calibrator.shift(held.bands))
    predicted = quietly(predictor.intervals(rows, unseen.outputs).at_level, coverage)
    calibration = Calibration(
        coverage=coverage,
        factor=max(factors.values()),
        factors=factors if len(rows.strata) else {},
        rows=len(rows),
        exact=calibrator.is_exact(held),
        mean_width=finite(rows.mean(predicted.upper - predicted.lower)),
        guarantee=calibrator.guarantee(held, coverage) + _conditions(predictor, plan.given),
        uniform=not moved and all(np.ptp(quantiles[:, own]) == 0 for own in strata.values()),
        one_end=predictor.side != "both" and bool((rows.lower != rows.upper).any()),
    )
    return _with_confidence(replace(predictor, calibration=calibration), "calibration", unseen, *more)


def held_out(intervals: Intervals) -> HeldOut:
    """Labelled rows as a calibrator sees them."""
    predictor, bands, target = intervals.model, intervals.bands, intervals.model.target
    rows = fitted_targets(intervals.rows, target, predictor.side, predictor.integer)
    if rows.open_ended.any():
        raise InputError(
            f"No interval covers the open target on {rows.where(rows.open_ended)}. Close it with "
            f"{setting('min')} and {setting('max')}, or fit one bound with {setting('side')}."
        )
    # Edges are cut to the target's limits, so a target at a limit is never missed on its inner side.
    least, greatest = target.forward(np.array(target.limits))
    lower = np.where(rows.lower >= greatest, np.maximum(rows.lower, bands.centre), rows.lower)
    upper = np.where(rows.upper <= least, np.minimum(rows.upper, bands.centre), rows.upper)
    return HeldOut(bands, lower, upper, rows.weights, predictor.goals(*predictor.levels), rows.groups)


def _conditions(predictor: BandPredictor, given: bool) -> str:
    """What a guarantee rests on that no fit can check."""
    drifts = predictor.latest and not predictor.follows_drift
    conditions = {
        " A row counts as covered only if all its targets are.": predictor.joint,
        " The coverage holds only if your own model was not fitted to those rows.": predictor.anchored,
        " The coverage holds only if this model was fitted to none of those rows.": given,
        " Nothing is promised for later rows, which may have drifted.": drifts,
    }
    return "".join(text for text, applies in conditions.items() if applies)


def _masses(training: Intervals, auto: bool) -> tuple[Mass, ...]:
    """The point masses of the training targets. A named method gets those at a given limit."""
    target, level = training.model.target, max(training.model.levels)
    rows, limits = target.closed(training.rows), {"lower": target.min, "upper": target.max}
    sides = [side for side in EDGES if auto or limits[side] is not None]
    found = filter(None, (Mass.learn(rows, training.bands, target, side, level) for side in sides))
    return tuple(mass for mass in found if auto or mass.value == limits[mass.side])


def _without_sure_rows(predictor: BandPredictor, unseen: HeldOutPredictions) -> HeldOutPredictions:
    """Without the rows that a point mass alone covers often enough, if plenty are left.

    They are covered more often than was asked, and calibration would make the other rows pay for that.
    """
    bands, level = predictor.intervals(unseen.rows, unseen.outputs).bands, max(predictor.levels)
    kept = np.max([mass.chance(bands) for mass in predictor.masses], axis=0) < level
    too_few = effective_rows(unseen.rows.weights[kept]) < 10 * rows_to_calibrate(level)
    return unseen if kept.all() or too_few or len(bands.strata) else unseen.take(kept)


def _with_confidence(predictor: BandPredictor, source: Source, *parts: HeldOutPredictions) -> BandPredictor:
    tables = []
    for part in parts:
        some = part.take(sample(len(part.rows), _MOST_ROWS)) if len(part.rows) > _MOST_ROWS else part
        intervals = predictor.intervals(some.rows, some.outputs)
        held = replace(held_out(intervals), bands=intervals.reference(source))
        tables.append((held.bands.centre, held.bands.half, held.scores(predictor.side), held.weights))
    return replace(predictor, confidence=DeferredConfidence(source, np.hstack(tables)))


def _margin(solution: Solution, rows: Dataset, centre: Array, half: Array) -> float:
    """Enough to bring in every training row that a solver left on an edge, whatever the rounding."""
    outside = np.concatenate([centre - half - rows.lower, rows.upper - centre - half])
    # Under a budget, the edges are padded by the solver's tolerance only for 0/1 objectives.
    promised = solution.settings.budget is None or solution.method.objective_degree(solution.problem) == 0
    on_edge = outside[outside <= (2 * EDGE_TOLERANCE if promised else 1e-10) * solution.scaling.unit]
    # The rounding of a sum follows the size of its terms, which may cancel.
    weights, some = np.abs(solution.linear.result.coefficients).sum(axis=0), 1 + len(rows) // _SIZED_ROWS
    size = weights[0] + np.mean(np.abs(solution.terms[::some]) @ weights[1:] + np.abs(centre[::some]))
    return float(on_edge.max(initial=0.0) + 1e-14 * (size + solution.scaling.unit))
