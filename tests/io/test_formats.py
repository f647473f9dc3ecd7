"""The rows of a fit do not depend on the file's format."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from intframe import load
from intframe.contract import IntframeWarning, Task
from intframe.data.arrays import as_table
from intframe.data.writing import write_table
from support.command import ROOT
from support.tables import by_name, encoded, one_column, prepared, refused, table_from


def saved(frame, form, **more):
    getattr(frame, f"to_{form}")(content := io.BytesIO(), **more)
    return content.getvalue()


def random_frame(rng, rows=25):
    columns = {
        "real": (rng.normal(size=rows) * 10.0 ** rng.integers(-3, 7)).round(6),
        "count": pd.array(rng.integers(-9, 999, rows), dtype="Int64"),
        "flag": pd.array(rng.random(rows) < 0.5, dtype="boolean"),
        "word": rng.choice(["Zürich", "a, b", "x;y", 'the "best"'], rows),
        "code": pd.array(rng.integers(1, 12, rows), dtype="Int64"),
        "day": pd.Timestamp("1960") + pd.to_timedelta(rng.integers(0, 10**6, rows), unit="h"),
        "wait": pd.to_timedelta(rng.integers(0, 99, rows), unit="h"),
    }
    frame = pd.DataFrame(columns).mask(rng.random((rows, len(columns))) < 0.1)
    return frame.assign(y=rng.choice(["<0.5", "1.5", "2-3.5", "7+"], rows))[rng.permutation([*columns, "y"])]


@pytest.mark.parametrize("seed", range(5))
def test_every_format_gives_the_rows_of_the_frame(seed):
    frame = random_frame(np.random.default_rng(seed))
    sources = [
        saved(frame, "csv", index=False),
        saved(frame, "csv", index=False, sep="\t", encoding="utf-16", na_rep="N/A"),
        saved(frame, "csv", sep=";", encoding="cp1252", compression="gzip", date_format="%d.%m.%Y %H:%M"),
        saved(frame, "excel", index=False),
        saved(frame, "parquet"),
    ]
    _, expected, _ = prepared(as_table(frame), Task.INTERVAL_TARGETS, categorical=("code",))
    for source in sources:
        schema, rows, _ = prepared(source, Task.INTERVAL_TARGETS, categorical=("code",))
        assert rows.names == expected.names
        assert (rows.lower.tolist(), rows.upper.tolist()) == (
            expected.lower.tolist(),
            expected.upper.tolist(),
        )
        for features in (rows.features, encoded(schema, as_table(frame))[0].features):
            np.testing.assert_allclose(features, expected.features, rtol=1e-12)


@pytest.mark.parametrize("index", [pd.Index([7, 3, 5]), pd.RangeIndex(7, 2, -2)], ids=["stored", "range"])
def test_parquet_keeps_categories_of_integers_and_its_index_is_no_feature(index):
    frame = pd.DataFrame({"k": pd.Categorical([1, 2, 1]), "y": 1.0}, index=index.rename("row"))
    table = table_from(saved(frame, "parquet"))
    schema, rows, notes = prepared(table)
    assert (rows.names, schema.offered, notes) == (("k=1", "k=2"), ("k",), "")
    assert prepared(table, features=("row",))[1].names == ("row",)
    assert table.copied("row").tolist() == index.tolist()


def test_a_range_index_that_no_longer_matches_the_rows_is_dropped():
    frame = pd.DataFrame({"y": np.arange(8.0)}, index=pd.RangeIndex(100, 108, name="id"))
    pq.write_table(pa.Table.from_pandas(frame).slice(5), file := io.BytesIO())
    assert table_from(file.getvalue()).columns == ("y",)


def test_a_parquet_file_past_the_limit_is_refused_by_its_metadata(monkeypatch):
    monkeypatch.setattr("intframe.data.reading.MAX_CELLS", 5)
    with refused("has 6 cells, and the limit is 5"):
        table_from(saved(pd.DataFrame({"a": [1, 2, 3], "y": 1}), "parquet"))


def test_copied_columns_keep_their_type_and_their_digits(tmp_path):
    stored = pa.table(
        {
            "id": [2**53 + 1, None, 2**53 + 3],
            "wait": pa.array([3600, 0, None], pa.duration("s")),
            "when": pa.array([0, None, 10**9], pa.timestamp("ms", "Europe/Paris")),
            "kind": pa.array(["=a", "b", None]).dictionary_encode(),
            "lists": [[1], None, []],
            "small": pa.array([0.5, None, 2], pa.float32()),
        }
    )
    pq.write_table(stored, content := io.BytesIO())
    table = table_from(content.getvalue())
    frame = pd.DataFrame({name: table.copied(name) for name in table.columns})
    for name in ("out.parquet", "out.csv"):
        write_table([frame[:1], frame[1:]], tmp_path / name)
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == stored.to_pydict()
    assert pq.read_schema(tmp_path / "out.parquet").types == stored.schema.types
    again = pd.read_parquet(tmp_path / "out.parquet")
    assert (again["id"][2], again["kind"].dtype, again["wait"][0].seconds) == (2**53 + 3, "category", 3600)
    first, second = (tmp_path / "out.csv").read_text().splitlines()[1:3]
    assert first == "9007199254740993,0 days 01:00:00,1970-01-01 01:00:00+01:00,'=a,[1],0.5"
    assert second == ",0 days 00:00:00,,b,,"
    assert table.text("id").tolist() == ["9007199254740993", "", "9007199254740995"]


@pytest.mark.parametrize("form", ["%d-%b-%y", "%d %B %y", "%a, %d %b %y %H:%M", "%b %d, %y", "%d/%m/%y"])
def test_two_digit_years_run_from_1969_to_2068(form):
    days = pd.to_datetime(["1969-01-13", "1970-02-13", "1999-12-31", "2068-02-29"])
    rows = prepared(one_column(*days.strftime(form)))[1]
    assert by_name(rows) == {"x": (days - pd.Timestamp(0)).days.tolist()}


def test_a_model_of_format_1_reads_two_digit_years_as_pandas_does():
    folder = ROOT / "tests" / "estimators" / "format_1"
    model, row = load(folder / "intervals-linear.json"), pd.read_csv(folder / "rows.csv")[:1]
    texts = [f"13-Feb-{year:02}" for year in range(100)]
    rows, days = row.loc[[0] * len(texts)], list(map(pd.Timestamp, texts))
    with pytest.warns(IntframeWarning, match="far outside"):
        written, parsed = (model.predict(rows.assign(sold=sold)) for sold in (texts, days))
    np.testing.assert_array_equal(written, parsed)
