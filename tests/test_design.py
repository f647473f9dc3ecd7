"""The rules of the architecture that a linter does not know."""

import ast
import graphlib
import re
import subprocess
import sys
import tomllib

import pytest

import intframe.contract
from support.command import ENGEL, QUICK, ROOT, run
from support.methods import BUILT_IN


def nodes(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            yield path.name, node


def imports(folder):
    for file, node in nodes(folder):
        if isinstance(node, ast.ImportFrom):
            yield from ((file, node.module, name.name) for name in node.names)
        elif isinstance(node, ast.Import):
            yield from ((file, name.name, None) for name in node.names)


def test_plugins_import_only_the_public_contract():
    core = [entry for entry in imports("plugins") if entry[1].split(".")[0] == "intframe"]
    public = intframe.contract.__all__
    assert core
    # The decorators for compiled loops have a module of their own, since importing it loads numba.
    private = [e for e in core if not e[1].startswith("intframe.contract") or e[2] not in public]
    assert [e for e in private if e[1] != "intframe.contract.compiled"] == []


def test_a_star_import_gives_the_public_names_and_nothing_else():
    names = {}
    exec("from intframe.contract import *; from intframe.testing import *", names)
    assert {"Method", "hookimpl", "EDGE_TOLERANCE", "pyo", "Check", "run_checks"} <= names.keys()
    assert not {"method", "errors", "np", "first_few", "SUITES"} & names.keys()


def test_the_core_never_imports_the_plugins():
    assert [entry for entry in imports("intframe") if entry[1].startswith("intframe_plugins")] == []


def test_no_modules_import_each_other_even_for_their_types():
    files = {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
        for root, package in ((ROOT, "intframe"), (ROOT / "plugins", "intframe_plugins"))
        for path in (root / package).rglob("*.py")
    }
    needs = {
        module: {
            inner if (inner := f"{node.module}.{name.name}") in files else node.module
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            if isinstance(node, ast.ImportFrom)
            for name in node.names
        }
        for module, path in files.items()
    }
    assert set(graphlib.TopologicalSorter(needs).static_order()) >= files.keys()


def test_the_core_never_branches_on_a_methods_name():
    tests = [
        (file, node) for file, node in nodes("intframe") if isinstance(node, ast.Compare | ast.MatchValue)
    ]
    constants = [
        (file, part.value)
        for file, node in tests
        for part in ast.walk(node)
        if isinstance(part, ast.Constant)
    ]
    assert [(file, value) for file, value in constants if value in BUILT_IN] == []


def modules_loaded_by(*arguments):
    script = (
        "import sys; from intframe.cli import main\n"
        "try: main(sys.argv[1:])\n"
        "finally: print(*sys.modules, file=sys.stderr)"
    )
    ran = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True, check=True
    )
    return set(ran.stderr.split())


def test_help_loads_nothing_heavy():
    assert not modules_loaded_by("--help") & {"numpy", "rich", "pluggy"}


@pytest.mark.parametrize("command", ["fit", "predict"])
def test_the_fast_path_loads_neither_pyomo_nor_highs(command, tmp_path):
    fit = ["fit", ENGEL, "--target", "food", *QUICK, "-o", tmp_path / "model.json"]
    run(*fit)
    loaded = modules_loaded_by(*(fit if command == "fit" else ["predict", tmp_path / "model.json", ENGEL]))
    assert not loaded & {"pyomo", "highspy", "sklearn", "scipy.optimize"}
    assert ("intframe_plugins.prediction_intervals" in loaded) == (command == "fit")


def test_the_extras_never_ask_for_intframe_and_agree_with_each_other():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert [each for listed in extras.values() for each in listed if each.startswith("intframe")] == []
    optional = {each for name in ("plot", "dask", "excel", "parquet") for each in extras[name]}
    assert optional == set(extras["all"]) <= set(extras["test"]) & set(extras["benchmarks"])


def test_only_the_tasks_and_the_contract_name_a_task():
    named = {
        path.relative_to(ROOT / "intframe").parts[0]
        for path in (ROOT / "intframe").rglob("*.py")
        if re.search(r"\b(is|is not|==|!=) Task\.", path.read_text(encoding="utf-8"))
    }
    # The last three check what a plugin declares and returns against the contract of its task.
    assert named <= {"tasks", "contract", "registry.py", "solvers", "testing"}
