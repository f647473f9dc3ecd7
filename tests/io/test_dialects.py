"""Random tables, written in random dialects, read back as they were."""

import csv
import gzip
import io
import random

import numpy as np
import pytest

from intframe.contract import InputError
from support.tables import by_name, prepared, table_from

NAMES = ["size", "net weight", "Größe (cm)", "rate %", "a,b", "x;1", "temp °C", "no."]
WORDS = ["None", "NA", "Very Good", "Zürich", "Paris, TX", 'the "best"', "a;b", "it's", "€ zone", "x|y"]
TITLES = ["", "", "Sales report\n", "Exported 3 May, by hand\n\n", "# made by a logger\n# version 2\n"]


def random_table(rng):
    rows = rng.choice([3, 8, 40])
    columns = {}
    for name in rng.sample(NAMES, rng.randint(1, 5)):
        kind = rng.choice(["whole", "real", "word"])
        if kind == "word":
            choices = rng.sample(WORDS, 2)
            columns[name] = choices + rng.choices(choices, k=rows - 2)
            columns[name][-1] = "plain"
        else:
            scale = 10 ** rng.randint(0, 6)
            values = [rng.uniform(-scale, scale) for _ in range(rows)]
            columns[name] = [round(value) if kind == "whole" else round(value, 2) for value in values]
            if rng.random() < 0.3:
                columns[name][rng.randrange(rows)] = None
    return columns | {"y": [rng.randint(0, 999) + 0.25 for _ in range(rows)]}


def written(columns, separator, rng):
    marks = str.maketrans(",.", ".,") if separator in ";\t" and rng.random() < 0.6 else {}
    grouping, missing = (
        rng.choice(["", "", ","]),
        rng.choice(["NA", "nan", "#N/A", "null"] + [""] * (separator != " ")),
    )
    padding, trailing = (
        (" " * rng.randint(0, 1), [""] * rng.choice([0, 0, 2])) if separator != " " else ("", [])
    )

    def spell(cell):
        text = (
            missing
            if cell is None
            else cell
            if isinstance(cell, str)
            else f"{cell:{grouping}}".translate(marks)
        )
        return padding + text + padding

    text = io.StringIO()
    text.write(rng.choice(TITLES if separator != " " else [""]))
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(
        text, delimiter=separator, lineterminator=rng.choice(["\n", "\r\n", "\r"]), quoting=quoting
    )
    for row in [list(columns), *zip(*columns.values(), strict=True)]:
        writer.writerow([*map(spell, row), *trailing])
        if rng.random() < 0.05:
            writer.writerow(rng.choice([[], [""] * len(row)]))
    content = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return gzip.compress(content) if rng.random() < 0.1 else content


def expected_features(columns):
    features = {}
    for name, cells in list(columns.items())[:-1]:
        if isinstance(cells[-1], str):
            features |= {f"{name}={word}": [float(cell == word) for cell in cells] for word in set(cells)}
        else:
            values = np.array(cells, dtype=float)
            known = np.sort(values[~np.isnan(values)])
            central = known[max(len(known) - 5, 0) // 2 :][: 6 - len(known) % 2].mean()
            features[name] = np.where(np.isnan(values), central, values)
    return {name: pytest.approx(list(values), rel=1e-12) for name, values in features.items()}


@pytest.mark.parametrize("seed", range(3))
def test_a_table_reads_alike_in_every_dialect_and_hardly_ever_needs_a_flag(seed):
    rng, refused = random.Random(seed), 0
    for _ in range(100):
        columns, separator = random_table(rng), rng.choice(",;\t| ")
        content = written(columns, separator, rng)
        try:
            _, rows, _ = prepared(table_from(content))
        except InputError:
            refused += 1
            _, rows, _ = prepared(table_from(content, sep=separator))
        assert by_name(rows) == expected_features(columns), content
        assert rows.lower.tolist() == columns["y"], content
    assert refused <= 2
