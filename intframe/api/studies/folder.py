"""Running a study of several tables, and writing its folder."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from intframe.api.page import Page
from intframe.api.studies import text
from intframe.api.studies.cache import versions
from intframe.api.studies.design import Experiment
from intframe.api.studies.figures import study_figures
from intframe.api.studies.results import Findings, flat_table
from intframe.api.studies.runner import Runner
from intframe.api.tables import TextTable, save_table
from intframe.contract.errors import has_extra, with_flags
from intframe.contract.notes import note, noted
from intframe.data.arrays import is_frame
from intframe.data.writing import check_output, reported, rewriting, write_table

Keys = Mapping[str, Any]


def run_study(
    experiments: Mapping[Experiment, Keys], keys: Keys, runner: Runner, folder: Path, inputs: Sequence[Path]
) -> Findings:
    """Make the fits that the folder lacks, and write the results there, over none of the `inputs`.

    The report shows each experiment's own keys, and the `keys` that all share.
    """
    with reported(folder):
        (folder / "fits").mkdir(parents=True, exist_ok=True)
        (lock := folder / "fits" / "lock").open("a").close()
    for name in "runs.csv", "table.tex", "table.md", "report.html":
        check_output(folder / name, inputs)
    findings = Findings(runner.run(*experiments))
    table, figures = text.study_table(findings), study_figures(findings)
    if not has_extra("plot"):
        note('There are no figures, because matplotlib is not installed. Run pip install ".[plot]".')

    page = Page(str(keys.get("title", "Study")))
    if failed := findings.counts["failed"]:
        page.lead(f"{failed} of the {sum(findings.counts.values())} fits failed. The warnings below say why.")
    page.section("Results", table, figures["budgets"], figures["tables"])
    page.section("Tests", figures["ranks"], *text.study_tests(findings))
    page.section("Proofs", *text.study_proofs(findings))
    page.section("Warnings", *map(with_flags, noted()))
    rows = [
        [t.name, len(t.rows), len(t.splits), t.shared.seed, t.unit if t.reference else None, _toml(own)]
        for t, own in zip((each[0].experiment for each in findings.tables), experiments.values(), strict=True)
    ]
    page.section(
        "How it was run",
        f"For all tables: {_toml(keys) or 'no keys'}",
        TextTable(["table", "rows", "splits", "seed", "unit of budgets", "its own keys"], rows, 6),
        "Versions: " + ", ".join(f"{name} {version}" for name, version in versions().items()) + ".",
    )
    # Two runs on one folder take turns here, so that its files are all of the same run.
    with rewriting(lock):
        write_table([flat_table(findings.rows())], folder / "runs.csv")
        save_table(folder / "table.tex", table)
        save_table(folder / "table.md", table)
        page.save(folder / "report.html")
        for name, figure in figures.items():
            if figure and has_extra("plot"):
                figure.save(folder / f"figure-{name}.pdf")
            else:  # An earlier run's would contradict the other files.
                (folder / f"figure-{name}.pdf").unlink(missing_ok=True)
    return findings


def _toml(keys: Keys) -> str:
    """The keys on one line. A frame that Python gave is shown by its type alone."""
    encoder = json.JSONEncoder(ensure_ascii=False, default=lambda v: "DataFrame" if is_frame(v) else str(v))
    return "; ".join(f"{key} = {encoder.encode(value)}" for key, value in keys.items())
