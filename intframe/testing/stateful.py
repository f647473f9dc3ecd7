"""The conformance checks of bases and calibrators, which learn something that a model file must hold."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

import numpy as np

from intframe.contract import Array, Bands, Basis, BasisContext, Calibrator, HeldOut, InputError, Side
from intframe.contract.state import Stateful, to_plain
from intframe.registry import checked
from intframe.testing.outcomes import Check, attempt, require, sample_rows

Fitted = TypeVar("Fitted", bound=Stateful)

_ROWS, _NEW_ROWS = (sample_rows(count, np.random.default_rng(count)) for count in (120, 30))
_LEVELS = (0.5, 0.8, 0.9)
_SIDES: tuple[Side, ...] = ("both", "upper", "lower")


def check_basis(basis: type[Basis]) -> None:
    """Assert that a basis conforms, on seeded rows with the features x1 and x2.

    Parameters
    ----------
    basis : subclass of Basis

    Raises
    ------
    AssertionError
        With every failure.

    Examples
    --------
    >>> from intframe_plugins.bases.polynomial import Pairwise
    >>> check_basis(Pairwise)
    """
    checks = basis_checks(basis)
    require(f"basis {basis.name}", checks)


def check_calibrator(calibrator: type[Calibrator]) -> None:
    """Assert that a calibrator conforms, on seeded intervals that are too narrow.

    Parameters
    ----------
    calibrator : subclass of Calibrator

    Raises
    ------
    AssertionError
        With every failure.

    Examples
    --------
    >>> from intframe.registry import Registry
    >>> check_calibrator(Registry.installed().calibrators["split"])
    """
    checks = calibrator_checks(calibrator)
    require(f"calibrator {calibrator.name}", checks)


def basis_checks(basis: type[Basis]) -> list[Check]:
    """How a basis fares in each respect."""
    kind = checked("bases", basis)
    checks: dict[str, Callable[[Any], str | None]] = {
        "gives finite terms": _gives_terms,
        "names its terms": _names_terms,
        "transforms each row alone": _rows_stand_alone,
        "is repeatable": lambda fitted: _same(_terms(fitted[0]), _terms(_fit_basis(kind)[0]), "a second fit"),
        "survives saving": lambda fitted: _same(
            _terms(fitted[0]), _terms(_reloaded(fitted[0])), "the loaded basis"
        ),
    }
    return _run(checks, lambda: _fit_basis(kind))


def calibrator_checks(calibrator: type[Calibrator]) -> list[Check]:
    """How a calibrator fares in each respect."""
    kind = checked("calibrators", calibrator)
    checks: dict[str, Callable[[Any], str | None]] = {
        "gives rising quantiles": _rises,
        "covers new rows": _covers,
        "is repeatable": lambda fitted: _same(_edges(fitted), _edges(_fit_calibrator(kind)), "a second fit"),
        "survives saving": lambda fitted: _same(
            _edges(fitted), _edges(_reloaded(fitted)), "the loaded calibrator"
        ),
        "updates alike after saving": _updates,
    }
    return _run(checks, lambda: _fit_calibrator(kind))


def _run(checks: Mapping[str, Callable[[Any], str | None]], fit: Callable[[], object]) -> list[Check]:
    once = cache(lambda: [fit()])
    return [attempt(name, check, once) for name, check in checks.items()]


def _reloaded(fitted: Fitted) -> Fitted:
    """Through the text of a model file."""
    return type(fitted).from_state(json.loads(json.dumps(to_plain(fitted.state()), allow_nan=False)))


def _same(first: Array, second: Array, other: str) -> None:
    if np.shape(first) != np.shape(second) or not np.allclose(first, second, rtol=1e-9, atol=1e-12):
        raise AssertionError(f"{other} gives other values")


def _read_only(values: Array) -> Array:
    """So that a plugin which writes to the caller's rows fails."""
    view = values.view()
    view.flags.writeable = False
    return view


def _fit_basis(kind: type[Basis]) -> tuple[Basis, Array]:
    rows = replace(_ROWS, features=_read_only(_ROWS.features))
    return kind.fit_transform(rows, BasisContext(options=kind.configured({})))


def _terms(basis: Basis, rows: slice = slice(None)) -> Array:
    return basis.transform(_read_only(_NEW_ROWS.features[rows]))


def _gives_terms(fitted: tuple[Basis, Array]) -> None:
    basis, training = fitted
    # Loading a model transforms a row of zeros, and a user may bring any row.
    far = basis.transform(np.array([[0.0, 0.0], [-10.0, 10.0]]))
    for terms, count in ((training, len(_ROWS)), (_terms(basis), len(_NEW_ROWS)), (far, 2)):
        if not isinstance(terms, np.ndarray) or terms.shape != (count, np.shape(training)[-1]):
            raise AssertionError(
                f"{count} rows give {type(terms).__name__} {np.shape(terms)}, not an array (rows, terms)"
            )
    if not (np.isfinite(training).all() and np.isfinite(_terms(basis)).all()):
        raise AssertionError("a term is not a finite number")
    if basis.identity and not np.array_equal(_terms(basis), _NEW_ROWS.features):
        raise AssertionError("it sets identity, and its terms are not the features")


def _names_terms(fitted: tuple[Basis, Array]) -> str | None:
    names, count = fitted[0].term_names(_ROWS.names), fitted[1].shape[1]
    if names is None:
        return "it leaves them to be numbered"
    if not len(names) == len(set(names)) == count:
        raise AssertionError(f"{count} terms have {len(set(names))} distinct names")
    return None


def _rows_stand_alone(fitted: tuple[Basis, Array]) -> None:
    together, alone = _terms(fitted[0])[:3], np.vstack([_terms(fitted[0], slice(i, i + 1)) for i in range(3)])
    if not np.allclose(together, alone, rtol=1e-5, atol=1e-5):
        raise AssertionError("a row's terms depend on the rows beside it. Learn in fit, not in transform")


def _held_out(seed: int) -> HeldOut:
    rng, count = np.random.default_rng(seed), 1_000
    centre, half = rng.standard_normal(count), rng.uniform(0.5, 2, count)
    y = centre + 2 * half * rng.standard_normal(count)
    goals = tuple((level, side) for level in _LEVELS for side in _SIDES)
    return HeldOut(Bands(centre, half, half), y, y, np.ones(count), goals)


def _fit_calibrator(kind: type[Calibrator], seed: int = 0) -> Calibrator:
    return kind.fit(replace(_held_out(seed), options=kind.configured({})))


def _quantiles(calibrator: Calibrator, bands: Bands, side: Side) -> Array:
    return np.array(
        [np.broadcast_to(calibrator.quantile(bands, level, side), len(bands)) for level in _LEVELS]
    )


def _edges(calibrator: Calibrator) -> Array:
    bands = _held_out(1).bands
    return bands.edge(_quantiles(calibrator, bands, "both"), "upper") + calibrator.shift(bands)


def _rises(calibrator: Calibrator) -> None:
    quantiles = _quantiles(calibrator, _held_out(1).bands, "both")
    if not np.isfinite(quantiles).all() or (np.diff(quantiles, axis=0) < 0).any():
        raise AssertionError(f"its quantiles at {_LEVELS} are not finite numbers that rise with the level")


def _covers(calibrator: Calibrator) -> None:
    for side in _SIDES:
        try:
            shares = _shares(calibrator, side)
        except InputError:
            if side == "both":
                raise
            continue  # it may refuse one side
        least = np.array(_LEVELS) - 0.08  # over three standard errors of both samples
        if (shares < least).any():
            # Coverage is a mean over calibration sets, and varies more if only a window of rows is used.
            refits = (_fit_calibrator(type(calibrator), seed) for seed in range(2, 12))
            shares = np.mean([_shares(refit, side) for refit in refits], axis=0)
        for level, share, floor in zip(_LEVELS, shares, least, strict=True):
            if share < floor:
                raise AssertionError(
                    f"at the level {level} and side {side}, it covers {share:.3f} of new rows"
                )


def _shares(calibrator: Calibrator, side: Side) -> Array:
    """The share of new rows that it covers at each level."""
    new = _held_out(1)
    shifted = replace(new, bands=replace(new.bands, centre=new.bands.centre + calibrator.shift(new.bands)))
    return np.asarray((shifted.scores(side) <= _quantiles(calibrator, new.bands, side)).mean(axis=1))


def _updates(calibrator: Calibrator) -> str | None:
    if type(calibrator).update is Calibrator.update:
        return "it does not learn from further outcomes"
    later, before = _held_out(2).take(slice(50)), _edges(calibrator)
    loaded = _reloaded(calibrator).update(later)
    _same(_edges(calibrator.update(later)), _edges(loaded), "after an update, the loaded calibrator")
    _same(before, _edges(calibrator), "update must return a new calibrator, but the old one")
    return None
