"""`intframe methods`."""

from typing import Any

import click

from intframe.cli import options


@click.command()
@click.argument("name", required=False)
@click.option("--check", is_flag=True, help="Run the conformance check on NAME. A failure exits with 2.")
@click.option(
    "--set", "pairs", multiple=True, metavar="KEY=VALUE", help="An option to check the method with."
)
@options.as_json
def methods(name: str | None, check: bool, pairs: tuple[str, ...], as_json: bool) -> None:
    """List the methods and solvers, or describe one method with its options.

    \b
    Example:
      intframe methods surrogate
      intframe --plugin mine.py methods mine --check
    """
    from dataclasses import asdict

    from intframe.cli.flags import keys_and_values, load_registry
    from intframe.cli.progress import progress
    from intframe.cli.terminal import print_json, warn
    from intframe.contract import PluginError
    from intframe.contract.notes import Notes

    if check and name is None:
        raise click.UsageError("--check needs the name of a method.")
    notes = Notes()
    with progress("checking" if check else "loading plugins"):
        registry = load_registry(notes)
        chosen = (
            [registry.method(name).configured(keys_and_values(pairs))] if name else registry.methods.values()
        )
        document: dict[str, Any] = {
            "methods": [registry.describe(method) for method in chosen],
            "solvers": [
                {"name": s.name, "distribution": registry.distribution(s)} for s in registry.solvers.values()
            ],
            "broken": [asdict(broken) for broken in registry.broken],
        }
        if check:
            from intframe.testing import run_checks

            document["checks"] = [asdict(outcome) for outcome in run_checks(next(iter(chosen)))]
    warn(notes)
    (print_json if as_json else _print_one if name else _print_all)(document)
    if failed := [entry["name"] for entry in document.get("checks", ()) if entry["outcome"] == "failed"]:
        raise PluginError(
            f"The method {name} from {document['methods'][0]['distribution']} fails: {', '.join(failed)}."
        )


def _print_all(document: dict[str, Any]) -> None:
    from intframe.cli.terminal import print_table, say

    rows = (
        [m["name"], m["task"], m["distribution"], m["description"].partition("\n")[0]]
        for m in document["methods"]
    )
    print_table(["method", "task", "from", "what it does"], rows, words=4)
    say(f"Solvers: auto, {', '.join(solver['name'] for solver in document['solvers'])}, or any of Pyomo's.")


def _print_one(document: dict[str, Any]) -> None:
    from intframe.cli.terminal import print_table, say

    (method,) = document["methods"]
    if "checks" in document:
        print_table(["check", "outcome", ""], (list(entry.values()) for entry in document["checks"]), words=3)
        return
    say(f"{method['name']}, from {method['distribution']}, takes: {', '.join(method['takes'])}")
    for line in ["", *method["description"].splitlines(), ""]:
        say(line)
    if method["options"]:
        rows = (
            [option[key] for key in ("name", "default", "values", "help")] for option in method["options"]
        )
        print_table(["--set", "default", "values", "meaning"], rows, words=4)
