"""The conformance checks of the plugins that solve nothing: bases, calibrators and metrics."""

import json
import math
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from intframe.contract import Array, Bands, BasisContext, Calibrator, Dataset, HeldOut, InputError, Side, Task
from intframe.contract.metric import Predictions
from intframe.contract.options import to_plain
from intframe.testing.suite import NotApplicableError, Suite, expect, expect_equal, sample_rows

_ROWS, _NEW_FEATURES = sample_rows(120), np.random.default_rng(1).uniform(0, 2, (30, 2))
# A plugin must not write to them.
_ROWS.features.flags.writeable = _NEW_FEATURES.flags.writeable = False
_LEVELS = (0.5, 0.8, 0.9)
_SIDES: tuple[Side, ...] = ("both", "upper", "lower")


class _FittedSuite(Suite):
    """A plugin that learns something which a model file must hold. In a case, `plugin` is fitted."""

    def values(self) -> Array:
        """What the plugin gives for new rows."""
        raise NotImplementedError

    def check_is_repeatable(self) -> None:
        (again,) = self.cases(type(self.plugin))
        _expect_same(self.values(), again.values(), "a second fit")

    def check_survives_saving(self) -> None:
        _expect_same(self.values(), replace(self, plugin=self._reloaded()).values(), "the loaded plugin")

    def _reloaded(self) -> Any:
        """The plugin after its way through the text of a model file."""
        return self.plugin.from_state(json.loads(json.dumps(to_plain(self.plugin.state()), allow_nan=False)))


def _expect_same(first: Array, second: Array, other: str) -> None:
    same = np.shape(first) == np.shape(second) and np.allclose(first, second, rtol=1e-9, atol=1e-12)
    expect(same, f"{other} gives other values")


@dataclass(frozen=True)
class BasisSuite(_FittedSuite):
    """A fitted basis, and the terms of its training rows."""

    kind = "bases"
    training: Array

    @classmethod
    def cases(cls, plugin: Any) -> list[Self]:
        return [cls(*plugin.fit_transform(_ROWS, BasisContext(options=plugin.configured({}))))]

    def values(self, rows: slice = slice(None)) -> Any:
        return self.plugin.transform(_NEW_FEATURES[rows])

    def check_gives_finite_terms(self) -> None:
        # Loading a model transforms a row of zeros, and a user may bring any row.
        new, far = self.values(), self.plugin.transform(np.array([[0.0, 0.0], [-10.0, 10.0]]))
        for terms, count in ((self.training, len(_ROWS)), (new, len(_NEW_FEATURES)), (far, 2)):
            right = isinstance(terms, np.ndarray) and terms.shape == (count, np.shape(self.training)[-1])
            expect(right, f"{count} rows give {type(terms).__name__} {np.shape(terms)}, not (rows, terms)")
        expect(np.isfinite(self.training).all() and np.isfinite(new).all(), "a term is not a finite number")
        if self.plugin.identity:
            expect(np.array_equal(new, _NEW_FEATURES), "it sets identity, and its terms are not the features")

    def check_names_its_terms(self) -> None:
        names, count = self.plugin.term_names(_ROWS.names), self.training.shape[1]
        if names is None:
            raise NotApplicableError("it leaves them to be numbered")
        expect(len(names) == len(set(names)) == count, f"{count} terms have {len(set(names))} distinct names")

    def check_transforms_each_row_alone(self) -> None:
        alone = np.vstack([self.values(slice(i, i + 1)) for i in range(3)])
        fault = "a row's terms depend on the rows beside it. Learn in fit, not in transform"
        expect(np.allclose(self.values()[:3], alone, rtol=1e-5, atol=1e-5), fault)


class CalibratorSuite(_FittedSuite):
    """A calibrator that was fitted to intervals which are too narrow."""

    kind = "calibrators"

    @classmethod
    def cases(cls, plugin: Any, seed: int = 0) -> list[Self]:
        return [cls(plugin.fit(replace(_held_out(seed), options=plugin.configured({}))))]

    def values(self) -> Any:
        bands = _held_out(1).bands
        return bands.edge(self._quantiles("both"), "upper") + self.plugin.shift(bands)

    def check_gives_rising_quantiles(self) -> None:
        quantiles = self._quantiles("both")
        rising = np.isfinite(quantiles).all() and (np.diff(quantiles, axis=0) >= 0).all()
        expect(rising, f"its quantiles at {_LEVELS} are not finite numbers that rise with the level")

    def check_covers_new_rows(self) -> None:
        # Coverage is a mean over calibration sets, and varies much if only a window of rows is used.
        fits = [self.cases(type(self.plugin), seed)[0] for seed in range(2, 12)]
        for side in _SIDES:
            with nullcontext() if side == "both" else suppress(InputError):  # It may refuse one side.
                shares = np.mean([each._shares(side) for each in fits], axis=0)
                fault = f"at the levels {_LEVELS} and side {side}, it covers {shares.round(3)} of new rows"
                expect((shares >= np.array(_LEVELS) - 0.08).all(), fault)  # over three standard errors

    def check_updates_alike_after_saving(self) -> None:
        if type(self.plugin).update is Calibrator.update:
            raise NotApplicableError("it does not learn from further outcomes")
        later, before = _held_out(2).take(slice(50)), self.values()
        loaded, own = (replace(self, plugin=each.update(later)) for each in (self._reloaded(), self.plugin))
        _expect_same(own.values(), loaded.values(), "after an update, the loaded calibrator")
        _expect_same(before, self.values(), "update must return a new calibrator, but the old one")

    def _quantiles(self, side: Side) -> Array:
        """(levels, m) the quantiles of new rows."""
        bands = _held_out(1).bands
        quantiles = [self.plugin.quantile(bands, level, side) for level in _LEVELS]
        return np.array([np.broadcast_to(each, len(bands)) for each in quantiles])

    def _shares(self, side: Side) -> Array:
        """The share of new rows that it covers at each level."""
        new = _held_out(1)
        shifted = replace(new.bands, centre=new.bands.centre + self.plugin.shift(new.bands))
        return np.asarray((replace(new, bands=shifted).scores(side) <= self._quantiles(side)).mean(axis=1))


def _held_out(seed: int) -> HeldOut:
    rng, count = np.random.default_rng(seed), 1_000
    centre, half = rng.standard_normal(count), rng.uniform(0.5, 2, count)
    y = centre + 2 * half * rng.standard_normal(count)
    goals = tuple((level, side) for level in _LEVELS for side in _SIDES)
    return HeldOut(Bands(centre, half, half), y, y, np.ones(count), goals)


@dataclass(frozen=True)
class MetricSuite(Suite):
    """A metric, with rows and predictions of its task."""

    kind = "metrics"
    rows: Dataset
    predicted: Predictions

    @classmethod
    def cases(cls, plugin: Any) -> list[Self]:
        rows, noise = sample_rows(30, plugin.task), np.random.default_rng(1).standard_normal(30)
        if plugin.task is Task.INTERVAL_FEATURES:
            return [cls(plugin, rows, Predictions(rows.labels ^ (noise > 1), certain=noise < 0))]
        guess = rows.lower + noise
        if plugin.task is Task.INTERVAL_TARGETS:
            return [cls(plugin, rows, Predictions(guess))]
        both = Predictions(guess, guess - 1, guess + 1, coverage=0.8)
        return [cls(plugin, rows, each) for each in (both, replace(both, lower=guess - np.inf, side="upper"))]

    def check_gives_a_number(self) -> None:
        value = self._value(self.rows, self.predicted)
        one = not np.ndim(value) and (self.predicted.side != "both" or math.isfinite(value))
        expect(one, f"its value is {value!r}, not one finite number")
        if self.plugin.share:
            each = np.asarray(self.plugin.per_row(self.rows, self.predicted))
            expect(np.isin(each, (0, 1)).all(), "it sets share, and per_row is not true or false")

    def check_respects_weights(self) -> None:
        counts = 1 + 2 * (np.arange(len(self.rows)) % 3 == 0)
        repeats = np.repeat(np.arange(len(self.rows)), counts)
        weighted = self._value(replace(self.rows, weights=counts.astype(float)), self.predicted)
        if not math.isfinite(repeated := self._value(self.rows.take(repeats), self.predicted.take(repeats))):
            raise NotApplicableError("it has no finite value on these predictions")
        expect_equal(weighted, repeated, "a weight of 3 differs from a row three times")

    @np.errstate(invalid="ignore")
    def _value(self, rows: Dataset, predicted: Predictions) -> Any:
        if (value := self.plugin.value(rows, predicted)) is None:
            raise NotApplicableError("it has no value on these predictions")
        return value
