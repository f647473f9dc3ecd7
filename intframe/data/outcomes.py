"""A table's rows that are data and not totals or notes, with their targets, weights, groups and times."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Dataset, Indices, InputError, Mask, either, setting
from intframe.contract.dataset import MAX_COPIES, check_categories, name_places
from intframe.contract.errors import note, note_rows
from intframe.data import censoring, notation
from intframe.data.column import Cells, Column
from intframe.data.features import Feature, match, singles
from intframe.data.notation import MISSING, canonical, is_number, spell
from intframe.data.table import Roles, Table

_TOTAL = re.compile(r"(?i)\b((grand |sub-?)?totals?|totale|totaal|sum|summe|gesamt|average|mean)\b:?")
_NOTE = re.compile(r"[*#†(©]|[^\W\d]+:|(\S+ ){3}")
"""How a footnote starts: with a mark, with a word and a colon, or with several words."""

_LONGEST_FOOTER = 20
_SUMMED_COLUMNS = 12
_END_ROWS = 500
"""A long table is searched for sums only if this many rows at each end show a sign of them."""

Levels = Mapping[str, Sequence[str]]
Labelled = Callable[[int, bool], bool]


def total_rows(table: Table, numbers: Sequence[str], known: Levels, kept: bool = False) -> Mask:
    """(n,) the footnotes, totals and subtotals. A warning names them, and says whether they are `kept`.

    A total at the end may be labelled as one, with a word that is in no other row of its column, nor among
    that column's `known` categories. Any other holds sums of the columns in `numbers`.
    """
    found = np.zeros(len(table), dtype=bool)
    for row in range(len(table) - 1, max(len(table) - _LONGEST_FOOTER, 1), -1):
        label, alone = _label(table, row, known)
        if not (_TOTAL.fullmatch(label) or (alone and _NOTE.match(label))):
            break
        found[row] = True
    _mark_sums(table, numbers, known, found)
    if found.any():
        where, many = name_places(table.place_word, table.places[found]).capitalize(), found.sum() > 1
        what = "look like totals or notes" if many else "looks like a total or a note"
        note(f"{where} {what}, not data. Such rows {'are predicted too' if kept else 'are left out'}.")
    return found


def _label(table: Table, row: int, known: Levels) -> tuple[str, bool]:
    """The row's first text, if it is a word that its column has nowhere else, and whether it stands alone."""
    filled = (c for c in map(table.column, table.columns) if spell(c.cells[row]).strip() not in ("", "NaT"))
    if (first := next(filled, None)) is None or not isinstance(cell := first.cells[row], str):
        return "", False
    label = cell.strip()
    value = label.lower() in notation.NO_NUMBER or is_number(label) or notation.interval_readings(label)
    if value or label in known.get(first.name, ()) or np.count_nonzero(first.cells == cell) > 1:
        return "", False
    return label, len(table.columns) > 1 and next(filled, None) is None


def _numbers(table: Table, names: Sequence[str], rows: Indices) -> Array:
    """(k, rows) the first few of these columns that hold numbers, with 0 for any other cell."""
    numeric = (c for c in map(table.column, names) if c.plain is not None or any(map(is_number, c.words[:3])))
    values = np.zeros((min(len(names), _SUMMED_COLUMNS), len(rows)))
    for own, column in zip(values, numeric, strict=False):
        with suppress(InputError):
            own[:] = column.parsed[0][rows]
    return np.where(np.isfinite(values), values, 0.0)


@np.errstate(all="ignore")
def _mark_sums(table: Table, names: Sequence[str], known: Levels, found: Mask) -> None:
    """Add to the rows `found` those that hold the sums of the other rows above or below them."""
    texts, rows = [cells for cells in table.cells if cells.dtype.kind in "OTU"], np.flatnonzero(~found)

    def labelled(row: int, most: bool) -> bool:
        """Whether the row is called a total, or if `most` columns add up, has its own label at an end."""
        worded = any(isinstance(cells[row], str) and _TOTAL.search(cells[row]) for cells in texts)
        return worded or (most and row in (rows[0], rows[-1]) and bool(_label(table, row, known)[0]))

    if len(rows) > 2 * _END_ROWS:  # The sum of a short run is near an end, and that of a long one stands out.
        ends = np.array([rows[:_END_ROWS], rows[::-1][:_END_ROWS]])
        values = _numbers(table, names, ends.ravel()).reshape(-1, *ends.shape)
        stands_out = (abs(values[..., 0]) > 3 * abs(values[..., 1:]).max(axis=2)).any()
        if not (stands_out or any(any(_sums(values[:, end], ends[end], labelled)) for end in (0, 1))):
            return
    values = _numbers(table, names, rows)
    while totals := _totals(values, rows, labelled) or _totals(values[:, ::-1], rows[::-1], labelled):
        found[totals] = True  # Without the subtotals, their total is the sum of the rest.
        values, rows = values[:, ~found[rows]], rows[~found[rows]]


def _totals(values: Array, rows: Indices, labelled: Labelled) -> list[int]:
    """The `rows` that hold sums, unless chance could explain them: there are several, or one is the last."""
    sums = list(_sums(values, rows, labelled))
    end = max(sums, default=0) + 1
    several = len(sums) > 1 and 3 * end >= len(rows) and np.ptp(values[:, sums], axis=1).any()
    return rows[sums].tolist() if several or end == len(rows) > 5 * len(sums) else []


def _sums(values: Array, rows: Indices, labelled: Labelled) -> Iterator[int]:
    """The positions of those `rows` whose (k, rows) values are the sums of all since the last such row.

    Two columns must add up, and half of those that the row fills. With a label, one is enough.
    """
    start, length = 0, _END_ROWS
    while start < len(rows):
        for offset, added, filled in _adding_up(values[:, start : start + length]):
            position = start + offset
            plain = added >= 2 and 2 * added >= filled and position > 1  # Two equal rows are no sum.
            if plain or (added and labelled(rows[position], 2 * added > filled)):
                yield position
                start, length = position + 1, _END_ROWS
                break
        else:
            if start + length >= len(rows):
                return
            length *= 8


def _adding_up(values: Array) -> Iterator[Indices]:
    """Each row with a value that is the sum of those above: its position, its sums and its filled cells."""
    above, sizes = values[:, :-1], abs(values[:, 1:])
    equal = abs(above.cumsum(axis=1) - values[:, 1:]) < 1e-3 * sizes
    if equal.any():
        at = np.flatnonzero(equal.any(axis=0))
        # Small whole numbers often add up by chance, unless the sum is larger than each of them.
        largest, sizes = np.maximum.accumulate(abs(above[:, : at[-1] + 1]), axis=1)[:, at], sizes[:, at]
        counted = equal[:, at] & ((sizes > np.minimum(largest, 100)) | (sizes != np.rint(sizes)))
        yield from np.array([at + 1, counted.sum(0), (sizes > 0).sum(0)]).T


ClassType = Literal["text", "integer", "float", "boolean"]

_MERGED_COPIES = 100_000
"""About so many rows are added where the counts are too large to repeat, and a copy stands for several."""


def bare_rows(table: Table) -> Dataset:
    """Every row with its place and a weight of 1, and as yet nothing else."""
    count = len(table)
    return Dataset(np.empty((count, 0)), (), np.ones(count), table.places, place_word=table.place_word)


def weighted_rows(table: Table, roles: Roles, levels: Levels) -> Dataset:
    """The rows of data with a positive weight, each as often as its count says, as yet without features.

    `levels` label no total.
    """
    if not len(table):
        raise InputError("The table has a header but no rows.")
    rows = _take(bare_rows(table), ~total_rows(table, [*roles.ends, *roles.offered(table.columns)], levels))
    if roles.count is not None:
        rows = _repeated(rows, table.at(rows.places).column(roles.count))
    if roles.weight is None:
        return rows
    weights = _amounts(column := table.at(rows.places).column(roles.weight), "weight")
    note_rows(f"Rows whose weight {column.name!r} is 0 were left out", table.from_file * (weights == 0).sum())
    return _take(replace(rows, weights=rows.weights * weights, weighted=True), weights > 0)


def _amounts(column: Column, what: str) -> Array:
    """(n,) weights or counts."""
    values, advice = column.numbers(), f"Give each row a {what} of 0 or more"
    column.refuse(~((values >= 0) & (values < np.inf)), advice, "is missing, negative or infinite")
    if not values.any():
        raise InputError(f"Every {what} in {column.name!r} is zero. Give some rows a positive {what}.")
    return values


def _repeated(rows: Dataset, column: Column) -> Dataset:
    """The table that the counts stand for, so that every later step gives the result of that table."""
    counts = _amounts(column, "count")
    advice = f"A count is a whole number. For shares, give {setting('sample_weight')}"
    column.refuse((counts != np.floor(counts)) | (counts >= 2**53), advice)
    total = counts.sum()
    most = 1 if total <= len(rows) + MAX_COPIES else np.ceil(total / (len(rows) + _MERGED_COPIES))
    copies = np.ceil(counts / most).astype(np.intp)
    positions = np.repeat(np.arange(len(rows)), copies)
    each = counts[positions] / copies[positions]
    return replace(rows.take(positions), weights=each, counts=each)


def with_ends(rows: Dataset, table: Table, roles: Roles) -> Dataset:
    """Those of the rows that have a point or interval target, with it."""
    lower, upper = censoring.read_ends(table, roles)
    for name, values in zip(roles.ends, (lower, upper), strict=False):
        table.column(name).refuse_codes(values)
    # A dash or "none" often means 0, unless the column writes its zeros out.
    if roles.target and np.isnan(lower).sum() >= (many := max(0.1 * len(lower), 3)) and (lower != 0).all():
        column = table.column(roles.target)
        marked = column.absent(notation.MAYBE_ZERO) & ~column.absent(frozenset())
        advice = "If it means missing, blank it" + either("", f" or pass --na {column.quote(marked)}")
        column.refuse(marked & (marked.sum() >= many), f"That often means 0. If so, write 0. {advice}")
    rows = with_entries(replace(rows, lower=lower, upper=upper), table, roles.entry)
    return _with_target(rows, np.isnan(lower), roles.ends)


def with_entries(rows: Dataset, table: Table, name: str | None) -> Dataset:
    """The rows with their entries. An interval that begins below its entry is cut there."""
    if name is None:
        return rows
    entries = (column := table.column(name)).numbers()
    advice = "For a row that was seen from the start, give -inf, or 0 for a time"
    column.refuse(~(entries < np.inf) & ~np.isnan(rows.lower), advice)
    reported = np.where(np.isposinf(rows.upper) & np.isfinite(rows.lower), rows.lower, rows.upper)
    early = (reported < entries) | ((rows.lower < rows.upper) & (rows.upper == entries))
    column.refuse(early, "A row is seen only above its entry, so give both one origin", "is above the target")
    return replace(rows, lower=np.maximum(rows.lower, entries), entries=entries)


def with_labels(rows: Dataset, column: Column, classes: Sequence[str], kind: ClassType) -> Dataset:
    """Those of the rows that have a class, with its position in `classes`, or -1 for any other class."""
    labels, absent = match(column.words, classes)[column.codes], column.absent(MISSING)
    if kind != "text":  # A number may be spelled in a way that only its column explains, such as 1,0.
        values, strays = column.parsed
        absent, other = np.isnan(values) & ~strays, (labels < 0) & ~np.isnan(values)
        numbers = [spell(float(value)) for value in class_values(classes, kind)]
        labels[other] = match(list(map(spell, values[other])), numbers)
    unseen = (labels < 0) & ~absent
    found = f"Column {column.name!r} has classes that the model has not seen, such as {column.quote(unseen)}"
    note_rows(found, int(unseen.sum()))
    return _with_target(replace(rows, labels=labels), absent, [column.name])


def _with_target(rows: Dataset, absent: Mask, names: Sequence[str]) -> Dataset:
    target = " and ".join(map(repr, names))
    if absent.all():
        raise InputError(f"No row has a target: every value of {target} is blank or NaN.")
    note_rows(f"Rows without a target in {target} were left out", int(absent.sum()))
    return _take(rows, ~absent)


def whole_rows(rows: Dataset, table: Table, features: Sequence[Feature], missing: str) -> Dataset:
    """The rows that lack no feature, where `missing` is "drop". Where it is "error", any other is refused."""
    whole, remedy = np.ones(len(rows), dtype=bool), setting("missing", "impute")
    for one in singles(features):
        absent = one.absent(column := table.column(one.column))
        column.refuse(absent & (missing == "error"), f"Fill it in, or give {remedy}", "is missing")
        note_rows(f"Rows that lack {one.column!r} were left out", int((absent & whole).sum()))
        whole &= ~absent
    if len(rows) and not whole.any():
        raise InputError(f"Every row lacks a feature. Give {remedy}, or leave out the emptiest columns.")
    return _take(rows, whole)


def _take(rows: Dataset, kept: Mask) -> Dataset:
    """The kept rows, with no copy if that is all of them."""
    return rows if kept.all() else rows.take(kept)


def with_groups(rows: Dataset, table: Table, name: str | None) -> Dataset:
    """The rows with a code for each group, in the order of their texts."""
    if name is None:
        return rows
    column = table.at(rows.places).column(name)
    column.refuse(column.absent(MISSING), "Give each row a group", "is missing")
    return replace(rows, groups=np.array(column.words, dtype=object).argsort().argsort()[column.codes])


def with_context(
    rows: Dataset, table: Table, roles: Roles, day_first: bool | None, literal: Sequence[str]
) -> Dataset:
    """The rows with their times, given predictions and strata. The last two arguments are from training."""
    if roles.time is not None:
        column = table.column(roles.time)
        rows = replace(rows, times=column.dates(day_first) if column.holds_dates() else column.numbers())
        column.refuse(~np.isfinite(rows.times), "Give each row a time", "is missing")
    if roles.around is not None:
        rows = replace(rows, around=(column := table.column(roles.around)).numbers())
        column.refuse(~np.isfinite(rows.around), "Give each row a prediction", "is missing")
    strata = {name: _stratum_texts(table.column(name), literal) for name in roles.strata}
    if len(strata) > 1:
        cells = list(zip(*strata.values(), strict=True))
        texts = {row: json.dumps(dict(zip(strata, row, strict=True)), ensure_ascii=False) for row in {*cells}}
        return replace(rows, strata=np.array([texts[row] for row in cells], object))
    return replace(rows, strata=strata[roles.strata[0]]) if strata else rows


def _stratum_texts(column: Column, literal: Sequence[str]) -> Cells:
    """(n,) the values as text. A number is spelled one way in any source, and what is missing is blank."""
    texts = np.array([word if word in literal else canonical(word) for word in column.words], object)
    return np.where(column.absent(MISSING), "", texts[column.codes])


def literal_strata(table: Table, names: Sequence[str]) -> tuple[str, ...]:
    """The values that only their spelling tells from another, as 007 beside 7 and 1.10 beside 1.1."""
    words = {word.removesuffix(".0") for name in names for word in table.column(name).words}
    counts = Counter(map(canonical, filter(is_number, words)))
    return tuple(sorted(word for word in words if counts[canonical(word)] > 1 and word != canonical(word)))


def side_values(column: Column) -> Cells:
    """(n,) the numbers, NaN where missing, or if there are words the texts, blank where missing."""
    values, strays = column.parsed
    return np.where(column.absent(MISSING), "", column.texts) if strays.any() else values


def learn_classes(column: Column, from_file: bool) -> tuple[tuple[str, ...], ClassType]:
    """The classes as text, in the order in which numpy sorts their values, and their type.

    In a file 1 and 2 are numbers, unless written 01 and 02. From Python, text stays text.
    """
    values, strays = column.parsed
    present = ~np.isnan(values)
    first = column.cells[int(present.argmax())]
    padded = any(len(word) > 1 and word[0] == "0" and word.isdigit() for word in column.words)
    kind: ClassType
    if strays.any() or padded or (isinstance(first, str) and not from_file):
        kind, classes = "text", sorted(column.present_words(MISSING))
    elif str(first).strip().lower() in ("true", "false"):
        kind, classes = "boolean", [str(bool(value)) for value in np.unique(values[present])]
    else:
        advice = "Unknown label type: a classifier needs classes, not continuous values. Use a regression"
        column.refuse(present & (column.finite(values) != np.round(values)), advice)
        kind = "float" if isinstance(first, float | np.floating) and not from_file else "integer"
        # A long integer has all its digits only in its text.
        rows = np.flatnonzero(present)[np.unique(column.codes[present], return_index=True)[1]]
        spelled = ((column.words[column.codes[row]], values[row]) for row in rows)
        classes = list(map(str, sorted({int(word if word.isdecimal() else v) for word, v in spelled})))
    check_categories(column.name, len(classes), "A classifier needs classes: is this the right target?")
    return tuple(classes), kind


def class_values(classes: Sequence[str], kind: ClassType) -> NDArray[Any]:
    """(classes,) the classes in the type that they came in."""
    types: dict[str, Any] = {"text": str, "boolean": lambda name: name == "True", "float": float}
    return np.array(list(map(types.get(kind, int), classes)), object if kind == "text" else None)
