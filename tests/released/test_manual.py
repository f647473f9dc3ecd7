"""The programs of the released manual still run. The fixtures are its code blocks, and are never edited."""

from pathlib import Path

import pytest

from support.pages import run_page


@pytest.mark.parametrize("page", ["readme", "getting-started", "python", "plugins"])
def test_a_released_pages_blocks_run(page, tmp_path, monkeypatch, small_learners, quick_tuning):
    run_page(Path(__file__).parent / "0.2.0" / f"{page}.txt", tmp_path, monkeypatch)
