"""Which columns of a training table can be features, and of what kind."""

import math
import re
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from intframe.contract import Array, Dataset, InputError, either, setting
from intframe.contract.dataset import check_categories, check_size
from intframe.contract.errors import note
from intframe.data import censoring, notation
from intframe.data.column import Column, listed, quoted
from intframe.data.features import Box, Category, Date, Feature, Number, Single, match, singles, spans
from intframe.data.table import Roles, Table

_FEW_NUMBERS = 12
"""Among words, up to this many different numbers are categories too, as in 1, 2, 3, more."""

_KEY = re.compile(r"(.*[\W_])?(id|idx|rowid)|id[\W_].*|_*(index|row[\W_]?names?|unnamed: 0(\.\d+)?|level_0)")
"""The names of ids, in lower case."""
_COUNTER = re.compile(r"#|(.*[\W_])?(row(num)?|obs(ervation)?|record|serial|case|index|no|nr|num(ber)?)\.?")
"""Names that are those of ids only if the numbers are about consecutive."""
_MADE_UP = re.compile(r"X(\.\d+)?|V1|\.\.\.1|Column1")
"""What R and spreadsheets call a first column without a name, which may hold the numbers of the rows."""

_FIT_BYTES = 80
"""The memory that a fit with tuning takes for each number: nine copies, and one spare."""
_FEWER = f"Use fewer columns{either('', ' (--features, --ignore)')}, or fit on a sample of the rows."
_LEAVE_OUT = "leave it out" + either("", " (--ignore)")
_QUANTITY = re.compile(r"[^\w\s]{0,2} ?\d[\d.,]*(\D{0,9})")
"""A number with any unit, or with a letter as in 12A."""

_ENDS = {"lower": "upper", "min": "max", "low": "high", "lb": "ub", "lo": "hi"}
_END = f"(?i:(?P<end>(?P<word>{'|'.join(_ENDS)})(?:[-_. ]?bound)?))"
_LOWER_ENDS = (
    rf"(?P<stem>.*)[-_. ]{_END}",
    rf"{_END}(?:[-_. ]|(?<=[a-z])(?=[A-Z]))(?P<stem>.+)",
    rf"(?P<stem>.*[a-z\d])(?=[A-Z]){_END}",
)
"""The name of a box's lower end: size_min, then min_size or MinSize, then sizeMin."""


class _UselessColumnError(Exception):
    """A column is no feature. The arguments are the kind of warning, and the reason."""


def learn_features(table: Table, roles: Roles, weights: Array) -> list[Single]:
    """A feature for each useful column."""
    names, references = roles.offered(table.columns), roles.references(table)
    without = f"For a model without any, give {setting('intercept_only', True)}."
    if not table.width and not roles.intercept_only:
        empty = f"X has 0 feature(s) (shape=({len(table)}, 0)) while a minimum of 1 is required."
        raise InputError(f"{empty} {without}")
    check_size("The features", len(table), len(names), _FEWER)
    unequal = weights if np.ptp(weights) else None
    if not (references or table.named or table.numbered) and table.is_finite_matrix(names):
        return _learn_matrix(table, unequal)
    features, left_out, named = [], [], {*roles.features, *references, roles.around}
    for name in (name for name in names if name in named or name not in table.index):
        column = replace(table.column(name), categorical=True) if name in references else table.column(name)
        try:
            if name in table.untitled and name not in named:
                raise _UselessColumnError("untitled", "has no name in the header")
            leading = name == table.columns[0] and len(names) > 1
            measure = _learn_measure(column, unequal, name in named, leading)
            features.append(measure or _learn_category(column, weights, name in named, references.get(name)))
        except _UselessColumnError as useless:
            kind, reason = useless.args
            remedy = "" if kind == "empty" else f" To use it, name it in {setting('features')}."
            left_out.append(f"Column {name!r} {reason}, and was left out.{remedy}")
            note(left_out[-1], about=(kind, name))
    if not features and (names or not (roles.ignore or roles.intercept_only)):
        reasons = " ".join(left_out[:3]) or without + table.hint
        raise InputError(f"No column is left to use as a feature. {reasons}")
    if (total := sum(len(one.names) for one in features)) > len(features):
        widest = max(features, key=lambda one: len(one.names))
        remedy = f"Column {widest.column!r} alone has {len(widest.names):,} categories: merge the rare ones."
        swollen = total > 10 * len(features)
        check_size("The features", len(table), total, f"{remedy} {_FEWER}", _FIT_BYTES if swollen else 0)
    return features


def _learn_matrix(table: Table, weights: Array | None) -> list[Single]:
    """A feature for each column of a finite array. No training row needs a fill, so a sample gives those."""
    rows = np.linspace(0, len(table) - 1, min(len(table), 1_000)).astype(np.intp)
    matrix, ranges = np.asarray(table.matrix), dict(zip(table.columns, table.ranges.T.tolist(), strict=False))
    for name, values in zip(ranges, matrix.T, strict=True):
        table.column(name).refuse_codes(values, ranges[name])
    fills = (_summary(sample, None if weights is None else weights[rows])[0] for sample in matrix[rows].T)
    return [Number(name, fill, *ranges[name]) for name, fill in zip(ranges, fills, strict=True)]


def _learn_measure(column: Column, weights: Array | None, named: bool, leading: bool) -> Single | None:
    """The column as numbers or dates. None if it holds categories.

    An identifier is kept if the user `named` it. A `leading` column is the first, and other features follow.
    """
    if column.categorical or _holds_codes(column):
        return None
    values, strays = column.parsed
    if strays.any() and column.holds_dates():
        fill, low, high = _summary(days := column.dates(), weights)
        if len(days) >= 10 and high - low > 90 * 365 and not re.search(r"\d{4}", column.quote(days == high)):
            column.refuse(days == high, "Its century is in doubt, so write the years in full")
        return Date(column.name, fill, low, high, column.notation.day_firsts.get(column.name))
    if strays.any() and not _meant_as_numbers(column):
        return None
    # A single value among many rows has no slope, and the model would store it as the fill.
    if (count := np.count_nonzero(~np.isnan(column.numbers()))) <= (len(values) >= 20):
        raise _UselessColumnError("empty", "is empty" + " but for one row" * count)
    if not named and _numbers_the_rows(column.name, values, leading):
        raise _UselessColumnError("identifier", "numbers the rows")
    fill, low, high = _summary(column.finite(values), weights)
    column.refuse_codes(values, (low, high))
    return Number(column.name, fill, low, high)


def _numbers_the_rows(name: str, values: Array, leading: bool) -> bool:
    """Whether the column is named like an id, and holds a different whole number in each row."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    if not (_KEY.fullmatch(words) or _COUNTER.fullmatch(words) or (leading and _MADE_UP.fullmatch(name))):
        return False
    values = values[np.isfinite(values)]
    distinct = len(np.unique(values)) == len(values) >= 6 and (values == values.round()).all()
    return bool(distinct and (_KEY.fullmatch(words) or np.ptp(values) < 2 * len(values)))


def _holds_codes(column: Column) -> bool:
    """Whether the cells are digits of one length with leading zeros, as postcodes and serial numbers are."""
    first = (cell for cell in column.cells[:20] if cell is not None and cell != "")
    if not all(isinstance(cell, str) and re.fullmatch(r"\d{4,}", cell.strip()) for cell in first):
        return False
    words = list(filter(None, column.words))
    return len(set(map(len, words))) == 1 and all(map(str.isdigit, words)) and min(words).startswith("0")


def _meant_as_numbers(column: Column) -> bool:
    """Whether the words in a column of numbers and words are mistakes rather than categories."""
    values, strays = column.parsed
    numbers, words = values[~np.isnan(values)], np.flatnonzero(np.bincount(column.codes[strays]))
    if len(np.unique(numbers)) > max(_FEW_NUMBERS, len(words)):
        return True
    recurring = strays.sum() >= max(3 * len(words), 0.1 * len(values))
    worded = any(letter.isalnum() for code in words for letter in column.words[code])
    return bool(len(numbers) >= strays.sum() and not (recurring and worded))


def _summary(values: Array, weights: Array | None) -> tuple[float, float, float]:
    """The fill, the least and the greatest of the values that are not NaN. Equal weights are given as None.

    The fill is the mean of the five or six values around the median, which alone would be one row's value.
    """
    ordered = np.sort(values)
    count = int(ordered.searchsorted(np.nan))
    first, last = (count - 1) // 2, count // 2
    if weights is not None:
        below = np.cumsum(weights[np.lexsort((weights, values))[:count]] / weights.max())
        first, last = np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12])).tolist()
    central = ordered[max(min(first - 2, count - 5), 0) : min(max(last + 3, 5), count)].tolist()
    mean = math.fsum(value / len(central) for value in central)
    return min(max(mean, central[0]), central[-1]), float(ordered[0]), float(ordered[count - 1])


def _learn_category(column: Column, weights: Array, named: bool, level: str | None) -> Single:
    """The column as categories, with `level` as their reference if that is given."""
    words, gaps, given = column.words, column.absent(notation.MISSING), column.present_words()
    if column.categorical and given and all(re.fullmatch(r"-?\d+(\.0)?", word) for word in given):
        # Codes that passed through floats are written 1.0, and their gaps NA.
        words, gaps = [word.removesuffix(".0") for word in words], column.absent()
    elif column.categorical and not isinstance(column.cells[gaps.argmin()], str):
        words = list(map(notation.canonical, words))
    spelled, codes = np.unique(np.array(list(map(notation.composed, words)), object), return_inverse=True)
    totals = np.bincount(codes[column.codes[~gaps]], weights[~gaps], minlength=len(spelled))
    if not (values := tuple(spelled[totals > 0].tolist())):
        raise _UselessColumnError("empty", "is empty")
    if not column.categorical:
        _check_words(column.name, values, int((~gaps).sum()), named)
    check_categories(column.name, len(values), f"Merge the rare ones, or {_LEAVE_OUT}.")
    if level is not None and (position := match([level], values)[0]) < 0:
        lacking = f"Column {column.name!r} has no category {quoted(level)} to be its reference"
        raise InputError(f"{lacking}. Choose one of {listed(values)}.")
    shares = tuple((totals[totals > 0] / math.fsum(totals)).tolist())
    return Category(column.name, values, shares, None if level is None else values[position])


def _check_words(name: str, values: tuple[str, ...], rows: int, named: bool) -> None:
    """Refuse many numbers with a unit, leave out texts that hardly recur, and warn of doubtful categories."""
    endings = [found[1] for found in map(_QUANTITY.fullmatch, values) if found]
    units = [ending for ending in endings if len(ending) > 1 or ending.islower()]
    if not named and len(units) > max(_FEW_NUMBERS, 0.9 * len(values)) and len(set(units)) <= 2:
        found = f"Column {name!r} has numbers with a unit, such as {quoted(values[-1])}"
        raise InputError(f"{found}. Drop the unit, name it in {setting('categorical')}, or {_LEAVE_OUT}.")
    if not named and (len(values) >= max(0.9 * rows, 6) or len(values) > max(rows / 2, 50)):
        raise _UselessColumnError("identifier", f"looks like an identifier, with {len(values):,} texts")
    if len(endings) >= max(len(values) / 2, 2):
        found = f"Column {name!r} was read as {len(values):,} categories, such as {listed(values[:2])}"
        note(f"{found}. If it is a quantity, write plain numbers{either('', ', or see --na')}.")
    spellings: dict[str, str] = {}
    for value in values:
        if (other := spellings.setdefault(notation.loosely(value).rstrip(".,;"), value)) != value:
            note(f"Column {name!r} has both {quoted(other)} and {quoted(value)}, as two categories.")
            break


def box_pairs(table: Table) -> list[tuple[str, str, str]]:
    """The name of each box in the table, and its lower and upper column."""
    pairs, taken = [], set[str]()
    for lower in filter(re.compile(_END).search, table.columns):
        for found in filter(None, (re.fullmatch(pattern, lower) for pattern in _LOWER_ENDS)):
            other = lower[: found.start("word")] + _ENDS[found["word"].lower()] + lower[found.end("word") :]
            upper = next(iter(table.matches(other)), None)
            if upper is None or not taken.isdisjoint((lower, upper)):
                continue
            # low_income and high_income are two quantities, which shows in rows that have them crossed.
            if found["end"].lower() in ("low", "lower", "lo") and not lower.endswith("_" + found["end"]):
                least, most = (table.column(name).parsed[0] for name in (lower, upper))
                if (least > most).sum() > 0.05 * len(table):
                    continue
            pairs.append((found["stem"], lower, upper))
            taken |= {lower, upper}
    return pairs


def join_boxes(features: Sequence[Single], table: Table) -> tuple[Feature, ...]:
    """The features, with each pair like `size_lower` and `size_upper` as one box."""
    measures = {feature.column: feature for feature in features if not isinstance(feature, Category)}
    joined: dict[str, Feature] = {feature.column: feature for feature in features}
    for stem, lower, upper in box_pairs(table):
        if lower in measures and upper in measures:
            joined[lower] = Box(stem, measures[lower], measures[upper])
            del joined[upper]
    return tuple(joined.values())


_MIN_ROWS_FOR_WARNINGS, _MIN_ROWS_FOR_LEAKS = 20, 25
"""In a smaller table, any value may stand apart, any category be rare, and a feature match by chance."""

Transform = Callable[[Array], Array]
_TRANSFORMS: list[tuple[Transform, Transform]] = [(np.asarray, np.asarray)]
_TRANSFORMS += [pair for log in (np.log, np.log1p) for pair in ((log, np.asarray), (np.asarray, log))]
"""What is applied to a feature and to the target before they are compared: at most one logarithm."""

_OUTLIER_DISTANCE, _OUTLIER_SHARE = 5, 0.05
"""Outliers are this many times as far from the median as any other value, and at most this share of rows."""


def check_features(rows: Dataset, table: Table, features: Sequence[Feature], roles: Roles) -> None:
    """Refuse features that give away the target, unless the user named them. Warn of those worth a look."""
    if not rows.classes:
        named = {*roles.features, *roles.references(table), *roles.strata}
        is_open, exact = np.isinf(rows.upper - rows.lower), rows.lower is rows.upper
        for one in (one for one in singles(features) if one.column not in named):
            censoring.refuse_flag(table.column(one.column), isinstance(one, Category), roles, is_open, exact)
        pairs = [box for box in join_boxes(singles(features), table) if isinstance(box, Box)]
        if roles.boxes and not pairs:
            raise InputError(f"{setting('boxes', True)} needs a pair such as size_lower and size_upper.")
        for box in () if roles.boxes else pairs:
            found = f"Columns {box.lower.column!r} and {box.upper.column!r} are two unrelated features"
            remedy = either("IntervalTargetRegressor(boxes=True)", "a fit of interval targets with --boxes")
            note(f"{found}. For one box, use the classifier or {remedy}.", about=("pair", box.name))
    for name in _copies_of_target(rows, table, features, roles):
        if name not in (*roles.features, roles.around):
            remedy = either("Drop it from X", f"Pass --ignore {name!r}")
            keep = f"If new rows do have it, list it in {setting('features')} with the other columns to use"
            raise InputError(f"Column {name!r} is the target again, in some units. {remedy}. {keep}.")
    if len(rows) >= _MIN_ROWS_FOR_WARNINGS:
        _note_unusual(rows, table, features)


@np.errstate(all="ignore")
def _copies_of_target(rows: Dataset, table: Table, features: Sequence[Feature], roles: Roles) -> list[str]:
    """The columns that hold the target again.

    A table's only feature is taken to be meant, unless it has the target's own name and cells.
    """
    searched, offered = len(rows) >= _MIN_ROWS_FOR_LEAKS and len(features) > 1, roles.offered(table.columns)
    # A `y` that is named like a column of `X` has an underscore added.
    pairs = [(name, f"{name}_") for name in offered if table.appended and f"{name}_" in roles.ends]
    pairs += [(name, roles.ends[0]) for name in offered if searched and rows.classes]
    found = [name for name, end in pairs if _same_cells(table.column(name), table.column(end))]
    if searched and not rows.classes:
        numbers = {own.start: one.column for one, own in spans(features) if isinstance(one, Number)}
        for end in [rows.lower] if rows.lower is rows.upper else [rows.lower, rows.upper]:
            found += [numbers[j] for j in _conversions(rows, end, numbers)]
    return found


def _same_cells(first: Column, second: Column) -> bool:
    return all(first.cells[:count].tolist() == second.cells[:count].tolist() for count in (20, None))


def _conversions(rows: Dataset, y: Array, numbers: Container[int]) -> Iterator[int]:
    """The features in `numbers` that are a linear function of `y`, or its logarithm or exponential."""
    # From each row of a sample to the next, such a feature moves with `y` throughout, or else against it.
    sample = slice(None, None, len(rows) // 250 + 1)
    gaps = rows.gaps if len(rows.gaps) else np.broadcast_to(False, rows.features.shape)
    x, lacking = rows.features[sample], gaps[sample]
    moves = np.sign(x[1:] - x[:-1]) * ~(lacking[1:] | lacking[:-1])
    own = np.sign(np.diff(y[sample].clip(-1e300, 1e300)))
    follows = abs(own @ moves) > 0.9 * (abs(own) @ abs(moves))
    for j in np.flatnonzero(follows | (lacking.mean(axis=0) >= 0.5)).tolist():
        known = np.isfinite(y) & ~gaps[:, j]
        if j in numbers and any(_is_rounded_line(rows.features[known, j], y[known], *t) for t in _TRANSFORMS):
            yield j


def _is_rounded_line(x: Array, y: Array, of_x: Transform, of_y: Transform) -> bool:
    """Whether `of_x(x)` is a linear function of `of_y(y)`, but for the rounding of the last digit of either.

    Rounding errors are uniform within half a digit. Noise is smaller than that, or has longer tails.
    """
    u, v = of_x(x) - of_x(x).mean(), of_y(y) - of_y(y).mean()
    slope = u @ v / (v @ v)
    errors = np.abs(u - slope * v)
    if len(x) < _MIN_ROWS_FOR_LEAKS or not errors @ errors < 1e-3 * (u @ u):
        return False
    digit_x, digit_y = of_x(x + _last_digit(x)) - of_x(x), abs(slope) * (of_y(y + _last_digit(y)) - of_y(y))
    shares = (errors / digit for digit in (digit_x, digit_y, digit_x + digit_y))
    return errors.max() <= 1e-5 * u.std() or any(each.max() < 0.6 and each.mean() > 0.15 for each in shares)


def _last_digit(values: Array) -> float:
    """The place value of the last decimal that any of the values has, or 0 if they have more than six."""
    return next((10.0**-places for places in range(7) if np.array_equal(values, values.round(places))), 0.0)


def _note_unusual(rows: Dataset, table: Table, features: Sequence[Feature]) -> None:
    """Warn of categories that can be fitted exactly, and of values so far out that they decide a slope."""
    # A column with an outlier has a range far beyond that of the central rows of a sample.
    sample = np.sort(rows.features[:: len(rows) // 250 + 1], axis=0)
    cut = int(2 * _OUTLIER_SHARE * len(sample))
    reach = [_OUTLIER_DISTANCE * half for half in (sample[-1 - cut] / 2 - sample[cut] / 2).tolist()]
    for feature, own in spans(features):
        for one in singles([feature]):
            if not isinstance(one, Category):
                if max(one.high - one.fill, one.fill - one.low) > reach[own.start]:
                    _note_outliers(table.column(one.column), one.read(table.column(one.column)), one.fill)
            elif rare := list(compress(one.values, (rows.features[:, own] == 1).sum(axis=0) < 3)):
                found = f"Column {one.column!r} has only one or two rows of {listed(rare)}"
                note(f"{found}. Consider merging them with others.", about=("rare", one.column))


def _note_outliers(column: Column, values: Array, fill: float) -> None:
    """Warn of the few values beyond a wide gap, if they make up a fifth of the sum of squares or more."""
    distances, count = np.nan_to_num(np.abs(values / 2 - fill / 2)), int(_OUTLIER_SHARE * len(values)) + 1
    largest = np.sort(np.partition(distances, -count)[-count:])
    for below in largest[:-1][(largest[1:] / _OUTLIER_DISTANCE > largest[:-1]) & (largest[:-1] > 0)][:1]:
        far, squares = distances > below, np.square(distances / largest[-1])
        if squares[far].sum() > squares.sum() / 5:
            found = f"Column {column.name!r} has values far from its others in {column.where(far)}"
            note(f"{found}. They are used, so correct any mistake.", about=("wild", column.name))
