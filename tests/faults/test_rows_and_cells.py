"""Rows that are no data are left out, and data is neither dropped nor merged."""

import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from intframe import InputError, IntervalPredictor, IntervalTargetRegressor
from intframe.contract import Task
from intframe.contract.errors import quietly
from intframe.data.arrays import as_table, from_arrays
from intframe.data.reading import ReadOptions, read_batches
from intframe.data.schema import learn_schema
from support.command import QUICK, run
from support.tables import by_name, encoded, one_column, prepared, refused, table_from

pytestmark = pytest.mark.filterwarnings("ignore::intframe.IntframeWarning")

RNG = np.random.default_rng(0)
SHOPS = pd.DataFrame({"staff": RNG.integers(2, 30, 40), "area": RNG.uniform(20, 300, 40).round(1)})
SHOPS["y"] = (290 * SHOPS["staff"] + 100 * SHOPS["area"] + RNG.normal(0, 500, 40)).round()
NORMAL = pd.DataFrame(RNG.normal(size=(200, 3)).round(3), columns=["a", "b", "y"])


def text(frame):
    return frame.to_csv(index=False)


def from_frame(frame):
    task = Task.PREDICTION_INTERVALS
    return quietly(learn_schema, *from_arrays(frame.drop(columns="y"), frame["y"], task), task)


def total(frame, **labels):
    return frame.sum(numeric_only=True).to_frame().T.assign(**labels)


def with_subtotals(frame, sizes, above=False, **labels):
    blocks = [frame[end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
    return pd.concat(
        [part for block in blocks for part in [block, total(block, **labels)][:: -1 if above else 1]]
    )


NAMED = SHOPS.assign(region=np.repeat(["north", "south", "east", "west"], 10))
TOTALS = {
    "unlabelled": pd.concat([SHOPS, total(SHOPS)]),
    "first": pd.concat([total(SHOPS), SHOPS]),
    "blank label": pd.concat([NAMED, total(NAMED)]),
    "labelled": pd.concat([NAMED, total(NAMED, region="Total")]),
    "a column left blank": pd.concat([SHOPS, total(SHOPS, staff=np.nan)]),
    "subtotals": with_subtotals(SHOPS, [10] * 4),
    "subtotals above": with_subtotals(SHOPS, [10] * 4, above=True),
    "uneven subtotals": with_subtotals(SHOPS, [2, 1, 30, 7]),
    "labelled subtotals": with_subtotals(NAMED, [1, 19, 20], region="Subtotal"),
    "both": pd.concat([with_subtotals(NAMED, [10] * 4), total(NAMED)]),
    "both, labelled": pd.concat([with_subtotals(NAMED, [10] * 4), total(NAMED, region="Grand Total")]),
}


@pytest.mark.parametrize("layout", TOTALS)
def test_totals_and_subtotals_are_left_out_of_a_file_and_a_frame(layout):
    _, rows, notes = prepared(text(TOTALS[layout]))
    assert rows.lower.tolist() == from_frame(TOTALS[layout])[1].lower.tolist() == SHOPS["y"].tolist()
    assert "left out" in notes


def test_the_totals_of_a_long_table_or_of_signed_values_are_left_out():
    long = pd.DataFrame(RNG.uniform(1, 9, (6_000, 3)), columns=["a", "b", "y"])
    for frame in (
        pd.concat([long, total(long)]),
        with_subtotals(long, [100] * 60),
        with_subtotals(long, [750] * 8),
    ):
        assert len(from_frame(frame)[1]) == 6_000
    assert len(from_frame(pd.concat([NORMAL, total(NORMAL)]))[1]) == 200


def test_small_counts_that_add_up_by_chance_are_data():
    rng = np.random.default_rng(1)
    for rows in rng.integers(6, 40, 150):
        cells = rng.poisson(rng.choice([0.1, 1, 5]), (rows, 3)) * rng.choice([1, -1], (rows, 3), p=[0.8, 0.2])
        assert len(from_frame(pd.DataFrame(cells, columns=["a", "b", "y"]))[1]) == rows


@pytest.mark.parametrize("name", ["a", "y"])
@pytest.mark.parametrize(
    ("code", "count"), [(-999, 4), (-999.9, 1), (9999, 4), (99, 60), (-200, 4), (1e6, 5)]
)
def test_a_code_for_missing_is_refused_until_it_is_declared(name, code, count):
    frame = NORMAL.copy()
    frame.loc[3 : 2 + count, name] = code
    with refused(rf"'{name}' has {code:.7g} in lines? 5.*--na {code:.7g}.*--not-na {code:.7g}"):
        prepared(text(frame))
    with pytest.raises(InputError, match=r"NaN.*not_na=\["):
        IntervalTargetRegressor().fit(frame[["a", "b"]].to_numpy(np.float32), frame["y"])
    declared, kept = (
        prepared(table_from(text(frame), na=(str(code),)))[1],
        prepared(text(frame), not_na=(code,))[1],
    )
    assert code not in np.c_[declared.features, declared.lower]
    assert (np.c_[kept.features, kept.lower] == code).sum() == count


def test_a_negative_code_among_wide_positive_values_is_refused():
    with refused("has -99 in line 2"):
        prepared(one_column(-99, *range(1_000, 90_000, 3_000)))


def test_a_code_in_new_rows_is_refused_unless_the_model_knows_it():
    schema = prepared(text(NORMAL))[0]
    with refused("'a' has -999 in line 3.*--na -999"):
        encoded(schema, "a,b\n1,1\n-999,1\n")
    with refused("'y' has -999 in line 2"):
        quietly(schema.labelled, table_from(text(NORMAL.assign(y=[-999, *NORMAL["y"][1:]]))))
    assert encoded(prepared(text(NORMAL), not_na=(-999,))[0], "a,b\n-999,1\n")[0].features[0, 0] == -999


@pytest.mark.parametrize(
    "values",
    [
        np.r_[RNG.lognormal(0, 2.5, 300).round(), 1e6],
        np.minimum(RNG.lognormal(6, 0.5, 300).round(), 999),
        np.r_[RNG.uniform(1e4, 1e5, 300).round(), [1e6] * 5],
        np.r_[RNG.uniform(100, 110, 100), np.zeros(20)],
        np.repeat([9, 19, 49, 999], 10),
        np.repeat([92, 95, 99], 10),
        np.repeat([1, 2, 5, 1_000], 10),
    ],
    ids=["heavy tail", "top code", "mean of the top", "zeros", "prices", "years", "doses"],
)
def test_real_values_are_no_codes(values):
    assert by_name(prepared(one_column(*values))[1])["x"] == values.tolist()


def test_a_declared_code_matches_in_single_precision():
    frame = NORMAL.astype(np.float32)
    frame.loc[:3, "a"] = -999.9
    assert prepared(table_from(frame.to_parquet(), na=("-999.9",)))[1].gaps.sum() == 4


@pytest.mark.parametrize("word", ["nil", "NIL", "none", "-"])
def test_a_word_that_often_means_zero_is_not_dropped_from_a_target(word):
    cells = [word, 3, word, 8, word, 2, word, 5]
    with refused(f"'{word}'.* lines 2, 4.*--na '{word}'"):
        prepared(one_column(*cells), target="x")
    assert prepared(table_from(one_column(*cells), na=(word,)), target="x")[1].lower.tolist() == [3, 8, 2, 5]


def test_a_dash_is_missing_where_zeros_are_written_out():
    assert prepared(one_column("-", 0, "-", 8, "-", 2), target="x")[1].lower.tolist() == [0, 8, 2]


def test_predict_gives_a_row_for_each_row_of_empty_cells(tmp_path):
    NORMAL.to_csv(tmp_path / "train.csv", index=False)
    run("fit", tmp_path / "train.csv", "--target", "y", *QUICK, "-o", tmp_path / "m.json")
    for new, rows in [("1,2\n,\n3,1\n", 3), (",\n1,2\n\n,\n", 3), ("1,2\n" + ",\n" * 9, 1)]:
        assert (
            len(run("predict", tmp_path / "m.json", "-", stdin="a,b\n" + new).stdout.splitlines()) == 1 + rows
        )


def workbook(rows, merged=()):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(content)
    return content.getvalue()


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    rows = [["Report"], [None, "site", "depth", "y"], *([None, site, 2, y] for y, site in enumerate("uuuvv"))]
    found = prepared(workbook(rows, ["A1:D1", "B3:B5", "B6:B7", "C3:C4"]))[1]
    assert by_name(found) == {"site=u": [1, 1, 1, 0, 0], "site=v": [0, 0, 0, 1, 1], "depth": [2] * 5}
    assert not len(found.gaps)
    (tmp_path / "new.xlsx").write_bytes(workbook([["a", "b"], [1, 2], [], [3, 1]]))
    assert sum(map(len, read_batches(tmp_path / "new.xlsx", ReadOptions()))) == 3


@pytest.mark.parametrize("values", [("1.1", "1.10"), ("007", "7")])
def test_strata_that_differ_only_in_spelling_stay_apart(values):
    schema, rows, _ = prepared(one_column(*values * 3), calibrate_by="x")
    assert rows.strata.tolist() == list(values * 3)
    assert [encoded(schema, f"x\n{value}\n")[0].strata[0] for value in values] == list(values)


def test_a_stratum_matches_in_another_spelling_where_that_is_plain():
    schema, rows, _ = prepared(one_column("1.10", "007", "2.3"), calibrate_by="x")
    assert (
        encoded(schema, as_table({"x": np.float32([1.1, 7, 2.3])}))[0].strata.tolist() == rows.strata.tolist()
    )


def test_codes_in_single_precision_match_their_text(tmp_path):
    X = pd.DataFrame({"code": np.float32([1.1, 2.3] * 20)})
    model = IntervalPredictor("linreg", budget=1, l2=0.01, categorical=["code"]).fit(X, np.arange(40) % 2)
    assert model.terms_ == ("code=1.1", "code=2.3")
    for codes in (["1.1", "2.3"], [1.1, 2.3], np.float32([1.1, 2.3])):
        assert model.predict({"code": codes}).round().tolist() == [0, 1]
    model.save(tmp_path / "m.json")
    assert "1.10000" not in str(json.loads((tmp_path / "m.json").read_text())["model"]["schema"])


@pytest.mark.parametrize(
    ("written", "days"),
    [
        *(
            (form, 43)
            for form in ("13Feb70", "13FEB1970", "13/Feb/70", "Feb-13-1970", "1970-Feb-13", "Feb 13, 70")
        ),
        ("13FEB70:12:00:00", 43.5),
        ("Fri 13 Feb 1970", 43),
        ("Feb-1970", 31),
        ("1970 Feb", 31),
    ],
)
def test_a_date_with_the_name_of_its_month_is_a_date(written, days):
    assert by_name(prepared(one_column(written, written))[1]) == {"x": [days] * 2}


def test_short_years_that_would_lie_a_century_apart_are_refused():
    with refused("'13Feb68' in line 10.*century"):
        prepared(one_column(*(f"13Feb{year}" for year in range(60, 80))))
    assert len(prepared(one_column(*(f"13Feb{year}" for year in range(1900, 2020, 5))))[1]) == 24


def test_numbers_with_a_unit_are_not_dropped_as_identifiers():
    with refused("'x' has numbers with a unit.*--categorical"):
        prepared(one_column(*(f"{value} kg" for value in SHOPS["area"])))
    assert prepared(one_column(*["36 months", "60 months"] * 9))[1].names == ("x=36 months", "x=60 months")


@pytest.mark.parametrize(
    "names",
    [
        "LB_x,UB_x",
        "min_x,max_x",
        "lower_x,upper_x",
        "x.lb,x.ub",
        "MinX,MaxX",
        "xLow,xHigh",
        "x lower bound,x upper bound",
    ],
)
def test_pairs_with_a_prefix_or_a_suffix_are_boxes(names):
    schema, rows, _ = prepared(f"{names},y\n1,3,no\n2,6,yes\n", Task.INTERVAL_FEATURES)
    assert (rows.features.tolist(), rows.radii.tolist()) == ([[2], [4]], [[1], [2]])
    assert encoded(schema, "x_lower,x_upper\n0,4\n")[0].radii.tolist() == [[2]]
    with refused("is above the upper end"):
        prepared(f"{names},y\n" + "1,3,no\n2,6,yes\n" * 20 + "5,4,no\n", Task.INTERVAL_FEATURES)


def test_two_quantities_named_low_and_high_are_no_box():
    rows = prepared("low_income,high_income,y\n1,0,no\n0,1,yes\n", Task.INTERVAL_FEATURES)[1]
    assert rows.names == ("low_income", "high_income")


def test_amounts_in_two_currencies_are_refused():
    with refused(r"'x' mixes \$ and €"):
        prepared(one_column("$5", "€7", "$9"))


def test_long_whole_labels_stay_apart():
    rows = prepared(f"x,y\n1,{2**60 + 1}\n2,{2**60}\n3,\n", Task.INTERVAL_FEATURES)[1]
    assert (rows.classes, rows.labels.tolist()) == ((str(2**60), str(2**60 + 1)), [1, 0])
