"""The command `methods`, which lists, describes and checks plugins."""

from dataclasses import asdict
from typing import Any

import click

from intframe.cli import options
from intframe.cli.progress import progress
from intframe.cli.terminal import print_json, print_table, say, warn

_KINDS = ("solvers", "bases", "calibrators", "metrics")
_OPTION_KEYS = ("name", "default", "values", "help")


@click.command(cls=options.Command)
@click.argument("name", required=False)
@click.option("--check", is_flag=True, help="Check that the named plugin conforms. A failure exits with 2.")
@click.option(
    "--set", "pairs", multiple=True, metavar="KEY=VALUE", help="An option to check the method with."
)
@click.option("--solver", "solvers", metavar="NAME", help="A solver to check.")
@click.option("--basis", "bases", metavar="NAME", help="A basis to check.")
@click.option("--calibration", "calibrators", metavar="NAME", help="A calibrator to check.")
@click.option("--metric", "metrics", metavar="NAME", help="A metric to check.")
@options.as_json
def methods(
    name: str | None, check: bool, pairs: tuple[str, ...], as_json: bool, **others: str | None
) -> None:
    """List the methods and the other plugins, describe one method, or check a plugin.

    \b
    Example:
      intframe methods surrogate
      intframe --plugin mine.py methods mine --check
      intframe --plugin mine.py methods --check --solver mine
    """
    from intframe.cli.flags import keys_and_values, load_registry
    from intframe.contract import PluginError
    from intframe.contract.errors import with_flags
    from intframe.registry import KINDS

    if check and name is None and not any(others.values()):
        raise click.UsageError(
            "--check needs the name of a method, or --solver, --basis, --calibration or --metric."
        )
    if not check and any(others.values()):
        raise click.UsageError(
            "--solver, --basis, --calibration and --metric say what to check. Add --check."
        )
    failures = []
    with progress("checking" if check else "loading plugins"):
        registry = load_registry()
        kinds = [kind for kind in _KINDS if name in getattr(registry, kind) and not others[kind]]
        if check and kinds and name not in registry.methods:
            name, others[kinds[0]] = None, name
        named = {kind: given for kind, given in {"methods": name, **others}.items() if given is not None}
        chosen = (
            [registry.method(name).configured(keys_and_values(pairs))] if name else registry.methods.values()
        )
        document: dict[str, Any] = {
            "methods": [registry.describe(method) for method in chosen],
            **{
                kind: [_listing(registry, each) for each in getattr(registry, kind).values()]
                for kind in _KINDS
            },
            "broken": [asdict(broken) for broken in registry.broken],
        }
        for kind, given in named.items() if check else ():
            plugin = next(iter(chosen)) if kind == "methods" else _found(registry, kind, given)
            checks, title = _checks(kind, plugin), f"{KINDS[kind][0]} {given}"
            document.setdefault("checks", []).extend(
                asdict(each) | {"detail": with_flags(each.detail), "plugin": title} for each in checks
            )
            failed = ", ".join(each.name for each in checks if each.outcome == "failed")
            failures += [f"The {title} from {registry.distribution(plugin)} fails: {failed}."] * bool(failed)
    warn()
    (print_json if as_json else _print_checks if check else _print_one if name else _print_all)(document)
    if failures:
        raise PluginError(" ".join(failures))


def _listing(registry: Any, plugin: Any) -> dict[str, Any]:
    """A plugin's record. A basis and a calibrator have options, as a method does."""
    own = plugin.options() if hasattr(plugin, "options") else ()
    records = [{key: getattr(option, key) for key in _OPTION_KEYS} for option in own]
    return {**registry.listing(plugin), "options": records}


def _found(registry: Any, kind: str, name: str) -> Any:
    from intframe.solvers.session import find_solver

    outside = kind == "solvers" and name not in registry.solvers
    return find_solver(name) if outside else registry.find(kind, name)


def _checks(kind: str, plugin: Any) -> list[Any]:
    from intframe.testing import methods, metrics, solvers, stateful

    runners: dict[str, Any] = {
        "methods": methods.run_checks,
        "solvers": solvers.solver_checks,
        "bases": stateful.basis_checks,
        "calibrators": stateful.calibrator_checks,
        "metrics": metrics.metric_checks,
    }
    return list(runners[kind](plugin))


def _print_all(document: dict[str, Any]) -> None:

    rows = (
        [m["name"], m["task"], m["distribution"], m["description"].partition("\n")[0]]
        for m in document["methods"]
    )
    print_table(["method", "task", "from", "what it does"], rows, words=4)
    names = {kind: ", ".join(each["name"] for each in document[kind]) for kind in _KINDS}
    say(f"Solvers: auto, {names.pop('solvers')}, or any of Pyomo's.")
    for kind, listed in names.items():
        say(f"{kind.capitalize()}: {listed}.")
    plugins = (*document["bases"], *document["calibrators"])
    if own := [[each["name"], *option.values()] for each in plugins for option in each["options"]]:
        say()
        print_table(["plugin", "--set", "default", "values", "meaning"], own, words=5)


def _print_checks(document: dict[str, Any]) -> None:

    rows = ([each[key] for key in ("plugin", "name", "outcome", "detail")] for each in document["checks"])
    print_table(["plugin", "check", "outcome", ""], rows, words=4)


def _print_one(document: dict[str, Any]) -> None:

    (method,) = document["methods"]
    say(f"{method['name']}, from {method['distribution']}, takes: {', '.join(method['takes'])}")
    for line in ["", *method["description"].splitlines(), ""]:
        say(line)
    if method["options"]:
        rows = ([option[key] for key in _OPTION_KEYS] for option in method["options"])
        print_table(["--set", "default", "values", "meaning"], rows, words=4)
