"""Running the code blocks of a page of the manual."""

import re
import runpy
import shlex
import sys

from support.command import ROOT, run, shell

BLOCK = re.compile(r"(?:<!-- file: (\S+) -->\n)?```(\w*)\n(.*?)```", re.DOTALL)
PLAIN_COMMAND = re.compile(r"^intframe ((?:[^|<>$&;'\n]|'[^'\n]*')*)$", re.MULTILINE)


def run_page(page, folder, monkeypatch):
    """Write the page's files in the folder, and there run its commands and then its Python."""
    (folder / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    scripts = {"sh": "", "python": ""}
    for file, language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if file:
            (folder / file).write_text(text)
        elif language in scripts and not text.startswith("python3 -m venv"):  # .ci/run runs those two
            scripts[language] += text
    assert any(scripts.values())
    (folder / "page.py").write_text(scripts["python"])
    if "LocalCluster" in scripts["python"]:  # its workers import the main script, so it needs a process
        _run_commands(f"{scripts['sh']}\npython page.py", folder)
        return
    _run_commands(scripts["sh"], folder)
    try:
        runpy.run_path("page.py", run_name="__main__")
    finally:
        for file in folder.glob("*.py"):  # another page may have a module of the same name
            sys.modules.pop(file.stem, None)


def _run_commands(script, folder):
    """A plain intframe command runs in this process, which saves its start. The rest goes to a shell."""
    for position, part in enumerate(PLAIN_COMMAND.split(script.replace("\\\n", " "))):
        if position % 2:
            run(*shlex.split(part, comments=True))
        elif part.strip():
            ran = shell(part, folder)
            assert ran.returncode == 0, ran.stderr
