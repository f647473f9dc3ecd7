"""`intframe evaluate`."""

from typing import Any

import click

from intframe.cli import options


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.argument("data")
@click.option("--by", metavar="COLUMN", help="Also give the metrics for each value of this column.")
@options.target
@options.reading
@options.plot
@options.as_json
def evaluate(**given: Any) -> None:
    """Measure a model on labelled rows. The target's columns default to those of the fit.

    \b
    Example:
      intframe evaluate model.json test.csv --by region --plot regions.png
    """
    from intframe.cli.flags import Flags
    from intframe.cli.progress import progress
    from intframe.cli.terminal import finish
    from intframe.contract.notes import Notes
    from intframe.evaluation.report import report, report_by

    flags, notes = Flags(given), Notes()
    model = flags.model()
    with progress("evaluating"):
        table = flags.table()
        rows = model.schema.labelled(table, notes)
        predicted = model.predict(rows, notes)
        document = report(model, rows, predicted)
        if given["by"] is not None:
            groups = report_by(model, rows, predicted, table.text(given["by"])[table.rows_at(rows.places)])
            document |= {"by": table.find(given["by"]), "groups": groups}
    if flags.plot:
        from intframe.evaluation.plots.reports import plot_report

        plot_report(model, rows, predicted, document, flags.plot)
    finish(document, notes, given["as_json"], _print)


def _print(document: dict[str, Any]) -> None:
    from intframe.cli.terminal import cell, print_table, say

    names = [
        name for name in document if name not in ("by", "groups") and not name.endswith(("_low", "_high"))
    ]

    def shown(entry: dict[str, Any], name: str) -> str:
        limits = (
            f" ({entry[name + '_low']:.3f} to {entry[name + '_high']:.3f})" if f"{name}_low" in entry else ""
        )
        return cell(entry[name]) + limits

    if "groups" in document:
        entries = [*document["groups"], {**document, "value": "(all)"}]
        print_table(
            [document["by"], *names], ([e["value"], *(shown(e, name) for name in names)] for e in entries)
        )
    else:
        print_table(None, ([name, shown(document, name)] for name in names), words=2)
    say("In brackets: 95% confidence limits.")
