"""The command `methods`, which lists, describes and checks plugins."""

from dataclasses import asdict
from typing import Any

import click

from intframe.cli import options
from intframe.cli.options import Plugins, option
from intframe.cli.terminal import print_table, say

_KINDS = ("solvers", "bases", "calibrators", "metrics")


@options.command()
@click.argument("name", type=Plugins("methods"), required=False)
@click.option("--check", is_flag=True, help="Check that the named plugin conforms. A failure exits with 2.")
@option("--set pairs", "KEY=VALUE", "An option to check the method with.", multiple=True)
@option("--solver solvers", "NAME", "A solver to check.", Plugins("solvers"))
@option("--basis bases", "NAME", "A basis to check.", Plugins("bases"))
@option("--calibration calibrators", "NAME", "A calibrator to check.", Plugins("calibrators"))
@option("--metric metrics", "NAME", "A metric to check.", Plugins("metrics"))
@options.as_json
def methods(flags: Any) -> Any:
    """List the plugins, describe one method, or check a plugin.

    \b
    Example:
      intframe methods surrogate
      intframe --plugin mine.py methods mine --check
      intframe --plugin mine.py methods --check --solver mine
    """
    from intframe.cli.flags import keys_and_values
    from intframe.contract import PluginError

    name, check, named, registry = flags.get("name"), flags.get("check"), flags.among(_KINDS), flags.registry
    if (named and not check) or (check and not named and name is None):
        raise click.UsageError("Give --check with a NAME, or --solver, --basis, --calibration or --metric.")
    kinds = [kind for kind in _KINDS if name in getattr(registry, kind) and kind not in named]
    if check and kinds and name not in registry.methods:
        name, named[kinds[0]] = None, name
    own = [registry.method(name).configured(keys_and_values(flags.get("pairs")))] if name else []
    document: dict[str, Any] = {"methods": list(map(registry.describe, own or registry.methods.values()))}
    for kind in _KINDS:
        document[kind] = [registry.describe(each) for each in getattr(registry, kind).values()]
    document["broken"] = list(map(asdict, registry.broken))
    if not check:
        return document, _print_one if name else _print_all
    outcomes = [_checked(registry, *each) for each in (*(("methods", each) for each in own), *named.items())]
    document["checks"] = [each for records, _ in outcomes for each in records]
    if failure := " ".join(sentence for _, sentence in outcomes if sentence):
        flags.failure, document["error"] = PluginError(failure), {"kind": "plugin", "message": failure}
    return document, _print_checks


def _checked(registry: Any, kind: str, given: Any) -> tuple[list[dict[str, Any]], str]:
    """The records of a plugin's checks, and a sentence if any failed."""
    from intframe.contract.errors import with_flags
    from intframe.registry import KINDS
    from intframe.solvers.session import find_solver
    from intframe.testing import SUITES

    outside = kind == "solvers" and given not in registry.solvers
    plugin = find_solver(given) if outside else registry.find(kind, given)
    title, checks = f"{KINDS[kind][0]} {getattr(plugin, 'name', given)}", SUITES[kind].run(plugin)
    records = [asdict(each) | {"detail": with_flags(each.detail), "plugin": title} for each in checks]
    failed = ", ".join(each.name for each in checks if each.outcome == "failed")
    return records, failed and f"The {title} from {registry.distribution(plugin)} fails: {failed}."


def _print_all(document: dict[str, Any]) -> None:
    listed = document["methods"]
    rows = ([m["name"], m["task"], m["distribution"], m["description"].partition("\n")[0]] for m in listed)
    print_table(["method", "task", "from", "what it does"], rows, words=4)
    names = {kind: ", ".join(each["name"] for each in document[kind]) for kind in _KINDS}
    say(f"Solvers: auto, {names.pop('solvers')}, or any of Pyomo's.")
    for kind, listed in names.items():
        say(f"{kind.capitalize()}: {listed}.")
    _print_options([*document["bases"], *document["calibrators"]])


def _print_options(plugins: list[dict[str, Any]]) -> None:
    if rows := [[each["name"], *option.values()] for each in plugins for option in each["options"]]:
        say()
        print_table(["plugin", "--set", "default", "values", "meaning"], rows, words=5)


def _print_checks(document: dict[str, Any]) -> None:
    rows = ([each[key] for key in ("plugin", "name", "outcome", "detail")] for each in document["checks"])
    print_table(["plugin", "check", "outcome", ""], rows, words=4)


def _print_one(document: dict[str, Any]) -> None:
    (method,) = document["methods"]
    say(f"{method['name']}, from {method['distribution']}, takes: {', '.join(method['takes'])}")
    for line in ["", *method["description"].splitlines()]:
        say(line)
    _print_options([method])
