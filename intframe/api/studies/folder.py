"""Running a study of several tables, and writing its folder."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from intframe.api.drawing import Drawing
from intframe.api.page import Page
from intframe.api.studies.cache import Cache, versions
from intframe.api.studies.comparison import flat_table
from intframe.api.studies.design import Experiment
from intframe.api.studies.figures import study_figures
from intframe.api.studies.findings import Findings
from intframe.api.studies.runner import Runner
from intframe.api.studies.text import study_proofs, study_table, study_tests
from intframe.api.tables import TextTable, save_table
from intframe.contract.errors import has_extra, with_flags
from intframe.contract.notes import note, noted
from intframe.data.writing import check_output, reported, rewriting, write_table

_FILES = ("runs.csv", "table.tex", "table.md", "report.html")


@dataclass(frozen=True)
class Study:
    """A checked study. The keys, of the file's top and of each table, are kept for the report."""

    keys: Mapping[str, Any]
    table_keys: Sequence[Mapping[str, Any]]
    experiments: Sequence[Experiment]
    plugin_files: Sequence[Path]
    inputs: Sequence[Path]
    title: str = "Study"
    jobs: int = 1
    scheduler: str | None = None

    def where(self, jobs: int | None, scheduler: str | None) -> tuple[int, str | None]:
        """The processes and the scheduler. If the caller gives either, the study's own are set aside."""
        if jobs is None and scheduler is None:
            return self.jobs, self.scheduler
        return 1 if jobs is None else jobs, scheduler

    def run(self, folder: Path, runner: Runner) -> Findings:
        """Make the fits that the folder does not have yet, and write the results there."""
        with reported(folder):
            (folder / "fits").mkdir(parents=True, exist_ok=True)
            (lock := folder / "fits" / "lock").open("a").close()
        for name in _FILES:
            check_output(folder / name, self.inputs)
        cache = Cache(folder / "fits", self.plugin_files)
        findings = Findings(replace(runner, cache=cache, spell=with_flags).run(*self.experiments))
        table, figures = study_table(findings), study_figures(findings)
        if not has_extra("plot"):
            note('There are no figures, because matplotlib is not installed. Run pip install ".[plot]".')
        # Two runs on one folder take turns here, so that its files are all of the same run.
        with rewriting(lock):
            write_table([flat_table(findings.rows())], folder / "runs.csv")
            save_table(folder / "table.tex", table)
            save_table(folder / "table.md", table)
            self._page(findings, table, figures).save(folder / "report.html")
            for name, figure in figures.items():
                if figure and has_extra("plot"):
                    figure.save(folder / f"figure-{name}.pdf")
                else:  # An earlier run's would contradict the other files.
                    (folder / f"figure-{name}.pdf").unlink(missing_ok=True)
        return findings

    def _page(self, findings: Findings, table: TextTable, figures: Mapping[str, Drawing | None]) -> Page:
        page, failed, fits = Page(self.title), findings.counts["failed"], sum(findings.counts.values())
        if failed:
            page.lead(f"{failed} of the {fits} fits failed. The warnings below say why.")
        page.section("Results", table, figures["budgets"], figures["tables"])
        page.section("Tests", figures["ranks"], *study_tests(findings))
        page.section("Proofs", *study_proofs(findings))
        page.section("Warnings", *map(with_flags, noted()))
        rows = [
            [t.name, len(t.rows), len(t.splits), t.shared.seed, t.unit if t.reference else None, _toml(own)]
            for t, own in zip(findings.by_table, self.table_keys, strict=True)
        ]
        page.section(
            "How it was run",
            f"For all tables: {_toml(self.keys) or 'no keys'}",
            TextTable(["table", "rows", "splits", "seed", "unit of budgets", "its own keys"], rows, 6),
            "Versions: " + ", ".join(f"{name} {version}" for name, version in versions().items()) + ".",
        )
        return page


def _toml(keys: Mapping[str, Any]) -> str:
    """The keys on one line. Objects that Python gave, such as a frame, are shown by their type alone."""
    encoder = json.JSONEncoder(ensure_ascii=False, default=_described)
    return "; ".join(f"{key} = {encoder.encode(value)}" for key, value in keys.items())


def _described(value: Any) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return str(value) if isinstance(value, Path) else getattr(value, "__name__", type(value).__name__)
