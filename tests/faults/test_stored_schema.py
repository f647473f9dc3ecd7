"""What a model stores of its table is no row's own."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from support.command import QUICK, run
from support.tables import one_column, prepared, refused, table_from

RNG = np.random.default_rng(0)


def test_no_cell_is_stored_but_the_names_of_categories(tmp_path):
    frame = pd.DataFrame(RNG.normal(50, 9, (101, 3)).round(4), columns=["height", "wild", "y"])
    frame.loc[7, "wild"], frame.loc[9, "height"], frame.loc[3, "once"] = 73519.0625, np.nan, 6613.8125
    frame["email"] = [f"person{row}@example.org" for row in range(101)]
    frame["born"] = pd.Timestamp("1970-01-01") + pd.to_timedelta(RNG.permutation(9_000)[:101], "D")
    frame["town"] = ["Leeds", "York"] * 50 + ["Ripon"]
    (tmp_path / "d.csv").write_text(frame.to_csv(index=False) + "Source: A. Writer,,,,,,\n")
    shown = run("fit", tmp_path / "d.csv", "--target", "y", *QUICK, "-o", tmp_path / "m.json").stderr
    assert all(f"'{name}'" in shown for name in ("email", "wild", "once", "town"))
    model = json.loads((tmp_path / "m.json").read_text())["model"]
    stored = json.dumps([model["schema"], model["warnings"]])
    cells = frame.drop(columns="town").astype(str).stack().dropna()
    assert [
        cell for cell in [*cells, "Writer", "73519"] if re.search(rf"\b{re.escape(cell)}\b", stored)
    ] == []


@pytest.mark.parametrize("scale", [1, -1, 1e-9, 3.7e12])
@pytest.mark.parametrize("rows", [5, 6, 101])
def test_the_range_and_the_fill_are_no_rows_values(scale, rows):
    values = scale * np.random.default_rng(rows).normal(170, 10, rows)
    (feature,) = prepared(one_column(*values))[0].features
    ordered = np.sort(values)
    assert feature.fill == pytest.approx(ordered[(rows - 5) // 2 :][: 6 - rows % 2].mean(), rel=1e-12)
    assert not np.isin([feature.low, feature.fill, feature.high], values).any()
    assert 0 < ordered[0] - feature.low < 0.1 * np.ptp(values) > feature.high - ordered[-1] > 0


def test_the_fill_is_the_median_where_central_rows_tie_and_follows_the_weights():
    assert prepared(one_column(*[0.1] * 12, *[7] * 5))[0].features[0].fill == 0.1
    text = "x,w,y\n" + "".join(f"{x},{9 if x > 80 else 1},{x % 3}\n" for x in range(100))
    assert prepared(text, weight="w")[0].features[0].fill == pytest.approx(86, abs=1)


@pytest.mark.parametrize("first", ["ann@example.org,41,52300.5,yes", "41,52300.5"])
def test_a_first_row_of_data_does_not_become_the_stored_header(first):
    rest = [f"u{row}@example.org,{30 + row},{40_000.25 + 900 * row},no" for row in range(20)]
    lines = [first, *(line if "@" in first else ",".join(line.split(",")[1:3]) for line in rest)]
    with refused("starts with data.*--no-header.*--header-row 1"):
        table_from("\n".join(lines))
    assert table_from("\n".join(lines), header_row=1).columns == tuple(first.split(","))


@pytest.mark.parametrize("header", ["0,1,2", "2019,2020,2021", "400.5,402.5,404.5", "1.5,0.5,y"])
def test_numbers_may_be_names(header):
    rows = "0.5,1.5,2\n2.5,0.1,1\n1.5,3,4\n" if header[0] != "2" else "1500,2500,1900\n2200,1700,2600\n"
    assert table_from(f"{header}\n{rows}").columns == tuple(header.split(","))
