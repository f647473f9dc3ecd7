"""Running a study file, and writing its folder."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from intframe.api.page import Page
from intframe.api.studies.cache import Cache, versions
from intframe.api.studies.comparison import flat_table
from intframe.api.studies.figures import study_figures
from intframe.api.studies.file import StudyFile
from intframe.api.studies.findings import Findings
from intframe.api.studies.runner import Runner
from intframe.api.studies.text import study_proofs, study_table, study_tests
from intframe.api.tables import TextTable, save_table
from intframe.contract.errors import with_flags
from intframe.contract.extras import has_extra
from intframe.contract.notes import note, noted
from intframe.data.writing import check_output, reported, rewriting, write_table

_FILES = ("runs.csv", "table.tex", "table.md", "report.html")


def run_study(file: StudyFile, folder: Path, runner: Runner) -> Findings:
    """Make the fits that the folder does not have yet, and write the results there."""
    with reported(folder):
        (folder / "fits").mkdir(parents=True, exist_ok=True)
        (lock := folder / "fits" / "lock").open("a").close()
    for name in _FILES:
        check_output(folder / name, file.inputs)
    cache = Cache(folder / "fits", file.plugin_files)
    findings = Findings(replace(runner, cache=cache, spell=with_flags).run(*file.experiments))
    table, figures = study_table(findings), study_figures(findings)
    if not has_extra("plot"):
        note('There are no figures, because matplotlib is not installed. Run pip install ".[plot]".')
    # Two runs on one folder take turns here, so that its files are all of the same run.
    with rewriting(lock):
        write_table([flat_table(findings.rows())], folder / "runs.csv")
        save_table(folder / "table.tex", table)
        save_table(folder / "table.md", table)
        _page(file, findings, table, figures).save(folder / "report.html")
        for name, figure in figures.items():
            if figure and has_extra("plot"):
                figure.save(folder / f"figure-{name}.pdf")
            else:  # An earlier run's would contradict the other files.
                (folder / f"figure-{name}.pdf").unlink(missing_ok=True)
    return findings


def _page(file: StudyFile, findings: Findings, table: TextTable, figures: Mapping[str, Any]) -> Page:
    counts = findings.counts
    failures = f"{counts['failed']} of the {sum(counts.values())} fits failed. The warnings below say why."
    sections: dict[str, Sequence[Any]] = {
        "Results": [*[failures] * bool(counts["failed"]), table, figures["budgets"], figures["tables"]],
        "Tests": [figures["ranks"], *study_tests(findings)],
        "Proofs": list(study_proofs(findings)),
        "Warnings": list(map(with_flags, noted())),
        "How it was run": _provenance(file, findings),
    }
    page = Page(file.shared.get("title", "Study"))
    for heading, blocks in sections.items():
        if blocks:
            page.heading(heading)
            page.add(*filter(None, blocks))
    return page


def _provenance(file: StudyFile, findings: Findings) -> list[str | TextTable]:
    """The shared keys; each table's own, with its size and seed; and the versions."""
    rows = [
        [
            each.name,
            len(each.rows),
            len(each.splits),
            each.shared.seed,
            each.reference and each.unit,
            _toml(own),
        ]
        for each, own in zip(findings.by_table, file.tables, strict=True)
    ]
    return [
        f"For all tables: {_toml(file.shared) or 'no keys'}",
        TextTable(["table", "rows", "splits", "seed", "unit of budgets", "its own keys"], rows, 6),
        "Versions: " + ", ".join(f"{name} {version}" for name, version in versions().items()) + ".",
    ]


def _toml(keys: Mapping[str, Any]) -> str:
    """The keys on one line. Objects that Python gave, such as a frame, are shown by their type alone."""
    encoder = json.JSONEncoder(ensure_ascii=False, default=lambda value: type(value).__name__)
    return "; ".join(f"{key} = {encoder.encode(value)}" for key, value in keys.items())
