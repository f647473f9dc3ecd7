"""The commands and code of the README and the tutorials run, and every link leads somewhere."""

import re
import runpy
import sys

import pytest

from support.command import ROOT
from support.pages import run_page

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIALS = (
    "getting-started",
    "how-to",
    "trust",
    "guarantees",
    "interval-data",
    "modelling",
    "scripts",
    "studies",
    "study-files",
    "python",
    "plugins",
    "dask",
)


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{n}.md" for n in TUTORIALS)])
def test_a_pages_blocks_run(page, tmp_path, monkeypatch, small_learners, quick_tuning):
    run_page(ROOT / page, tmp_path, monkeypatch)


@pytest.mark.parametrize("name", ["prediction_intervals", "interval_targets", "interval_features"])
def test_an_example_draws_its_picture(name, tmp_path, monkeypatch, small_learners, quick_tuning):
    monkeypatch.setattr(sys, "argv", [name, str(tmp_path / "picture.png")])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for target, heading in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", (page.parent / target).read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
