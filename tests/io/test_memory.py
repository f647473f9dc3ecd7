"""Large input is refused, or read in little memory."""

import os
import subprocess
import sys
import tracemalloc

import pytest

from intframe.contract import dataset
from intframe.data import reading
from intframe.data.reading import ReadOptions, read_batches
from support.tables import new_notes, prepared

PREPARE = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))  # As `ulimit -v` does.
from intframe.contract import InputError, Task
from intframe.data.reading import read_table
from intframe.data.table import Roles
from intframe.data.schema import learn_schema
try:
    learn_schema(read_table(sys.argv[1]), Roles(target="y"), Task.PREDICTION_INTERVALS)
except InputError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a limit on address space.")
def test_a_table_past_the_column_limit_is_refused_before_its_features_take_memory(tmp_path):
    words = (f"v{row % dataset.MAX_CATEGORIES}" for row in range(48_000))  # 2.3 GB as features.
    path = tmp_path / "wide.csv"
    path.write_text("a,b,c,y\n" + "".join(f"{word},{word},{word},1\n" for word in words))
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", PREPARE, path],
        capture_output=True,
        text=True,
        timeout=60,
        env=one_thread,
        check=True,
    )
    assert "6,000 columns of 48,000 rows, past the limit of 5,000" in done.stdout


def test_four_times_the_rows_take_about_the_same_memory_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_BLOCK_CELLS", 2**10)
    monkeypatch.setattr(reading, "_BATCH_CELLS", 2**11)
    monkeypatch.setattr(reading, "_SAMPLE_BYTES", 2**10)
    schema, _, _ = prepared("x,town,y\n0,a,1\n50000,b,2\n")

    def peak(count):
        path, _notes = tmp_path / "new.csv", new_notes()
        path.write_text("x,town\n" + "".join(f"{row}.5,{'ab'[row % 2]}\n" for row in range(count)))
        tracemalloc.start()
        try:
            batches = read_batches(path, ReadOptions(), schema.expansion)
            assert sum(len(schema.encode(table)) for table in batches) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)  # What is imported or cached on first use is not counted.
    assert peak(16_000) < 1.25 * peak(4_000)
