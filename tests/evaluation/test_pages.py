"""Tables and pages keep users' text as text."""

import shutil
import subprocess
from html.parser import HTMLParser

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from intframe import InputError
from intframe.api.drawing import Drawing
from intframe.api.page import Page
from intframe.api.tables import Bold, TextTable, check_table_ending, save_table

AWKWARD = [
    "[a] & 5% $x$ #1 {b} ~^",
    "*b* _c_ d_e `f` a|b \\| ~~g~~",
    "<script>alert(1)</script> &amp; [x](y) ![x](y)",
    r"\input{nothing} \\ \end{tabular}",
    'a--b "c" -3 μg ≤ é ą 温度 😀',
]
TABLE = TextTable(["name", "a<b"], [[text, Bold(-0.25)] for text in AWKWARD], footer=[["all", None]])
CELLS = ["name", "a<b", *(each for text in AWKWARD for each in (text, "-0.25")), "all", "-"]


class Parsed(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts += [data] * bool(data.strip())


def test_markdown_and_html_give_back_the_text_of_every_cell():
    assert Parsed(MarkdownIt().enable(["table", "strikethrough"]).render(TABLE.markdown())).texts == CELLS
    assert Parsed(TABLE.html()).texts == CELLS


@pytest.mark.skipif(not shutil.which("pdflatex") or not shutil.which("pdftotext"), reason="needs LaTeX")
def test_latex_compiles_within_the_line_and_prints_commands_as_text(tmp_path):
    save_table(tmp_path / "table.tex", TABLE)
    for packages, columns in ("booktabs", 9), ("booktabs,graphicx", 20):
        save_table(tmp_path / "wide.tex", TextTable(["surrogate"] * columns, [[0.123] * columns]))
        preamble = rf"\documentclass{{article}}\usepackage{{{packages}}}"
        (tmp_path / "paper.tex").write_text(preamble + r"\begin{document}\input{table}\par\input{wide}\stop")
        log = subprocess.check_output(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path)
        assert b"Overfull" not in log
    text = subprocess.check_output(["pdftotext", "paper.pdf", "-"], cwd=tmp_path, text=True)
    for expected in (r"\input{nothing}", "[a] & 5% $x$ #1", "<script>", "a--b", "(U+6E29)"):
        assert expected in text


def test_the_ending_gives_the_format(tmp_path):
    save_table(tmp_path / "t.csv.gz", TABLE, [{"a": 1.5}])
    assert pd.read_csv(tmp_path / "t.csv.gz")["a"].tolist() == [1.5]
    for name in ("t.docx", "t.tex.gz"):
        with pytest.raises(InputError, match=r"\.tex or \.md"):
            check_table_ending(tmp_path / name)


@pytest.mark.parametrize("matplotlib", [True, False])
def test_a_page_holds_all_that_it_shows(tmp_path, monkeypatch, matplotlib):
    monkeypatch.setattr("intframe.api.page.has_extra", lambda _: matplotlib)
    figure = Drawing(lambda figure: figure.subplots().set_title("$\\nothing$"), caption='"><script>')
    page = Page(AWKWARD[2], AWKWARD[2], {AWKWARD[2]: [TABLE], "Figure": [figure]})
    page.save(tmp_path / "page.html")
    for markup in ((tmp_path / "page.html").read_text(), page._repr_html_()):
        parsed = Parsed(markup)
        assert not parsed.tags & {"script", "link"}
        assert {*CELLS} <= {*parsed.texts}
        assert ('src="data:image/svg' in markup, "left out" in markup) == (matplotlib, not matplotlib)
