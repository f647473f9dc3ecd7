"""The commands and code of the README and the tutorials run, and every link leads somewhere."""

import re

import pytest

from support.command import ROOT, shell

BLOCK = re.compile(r"(?:<!-- file: (\S+) -->\n)?```(\w*)\n(.*?)```", re.DOTALL)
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
def folder(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    return tmp_path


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
    ran = shell(f"{scripts['sh']}\npython page.py", folder)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize("name", ["prediction_intervals", "interval_targets", "interval_features"])
def test_an_example_draws_its_picture(name, folder):
    ran = shell(f"python examples/{name}.py picture.png", folder)
    assert ran.returncode == 0, ran.stderr
    assert (folder / "picture.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for target, heading in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", (page.parent / target).read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
