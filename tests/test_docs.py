"""The commands and code of the README and the tutorials run, and every link leads somewhere."""

import re
import runpy
import shlex
import sys

import pytest

from support.command import ROOT, run, shell

BLOCK = re.compile(r"(?:<!-- file: (\S+) -->\n)?```(\w*)\n(.*?)```", re.DOTALL)
PLAIN_COMMAND = re.compile(r"^intframe ((?:[^|<>$&;'\n]|'[^'\n]*')*)$", re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIALS = (
    "getting-started",
    "how-to",
    "interval-data",
    "modelling",
    "studies",
    "python",
    "plugins",
    "dask",
)


@pytest.fixture
def folder(tmp_path, monkeypatch, small_learners, quick_tuning):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def run_commands(script, folder):
    """A plain intframe command runs in this process, which saves its start. The rest goes to a shell."""
    for position, part in enumerate(PLAIN_COMMAND.split(script.replace("\\\n", " "))):
        if position % 2:
            run(*shlex.split(part, comments=True))
        elif part.strip():
            ran = shell(part, folder)
            assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{n}.md" for n in TUTORIALS)])
def test_a_pages_blocks_run(page, folder):
    scripts = {"sh": "", "python": ""}
    for file, language, text in BLOCK.findall((ROOT / page).read_text(encoding="utf-8")):
        if file:
            (folder / file).write_text(text)
        elif language in scripts and not text.startswith("python3 -m venv"):  # .ci/run runs those two
            scripts[language] += text
    assert any(scripts.values())
    (folder / "page.py").write_text(scripts["python"])
    if page == "docs/dask.md":  # its cluster and its workers need processes of their own
        ran = shell(f"{scripts['sh']}\npython page.py", folder)
        assert ran.returncode == 0, ran.stderr
    else:
        run_commands(scripts["sh"], folder)
        runpy.run_path("page.py", run_name="__main__")


@pytest.mark.parametrize("name", ["prediction_intervals", "interval_targets", "interval_features"])
def test_an_example_draws_its_picture(name, folder, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, "picture.png"])
    runpy.run_path(f"examples/{name}.py", run_name="__main__")
    assert (folder / "picture.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for target, heading in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", (page.parent / target).read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
