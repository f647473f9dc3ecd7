"""The public surface as plain data: names, signatures, flags and JSON keys."""

import enum
import importlib
import inspect

from intframe.cli import main
from support.command import ENGEL, run_json

MODULES = ("intframe", "intframe.contract", "intframe.testing")


def signature(function):
    """Each parameter as [name, kind, default]. A default that is not plain data is only said to exist."""

    def default(value):
        if value is inspect.Parameter.empty:
            return "required"
        return repr(value) if isinstance(value, str | int | float | tuple | None) else "optional"

    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [[p.name, p.kind.name, default(p.default)] for p in parameters]


def python_names():
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            item, path = getattr(module, name), f"{module.__name__}.{name}"
            ours = getattr(item, "__module__", "").startswith("intframe")
            found[path] = signature(item) if ours and not isinstance(item, enum.EnumType) else []
            for owner in item.__mro__[::-1] if ours and inspect.isclass(item) else ():
                for member in vars(owner) if owner.__module__.startswith("intframe") else ():
                    if not member.startswith(("_", "set_")):
                        value = inspect.getattr_static(item, member)
                        takes_arguments = inspect.isfunction(value) or isinstance(value, classmethod)
                        found[f"{path}.{member}"] = (
                            signature(getattr(item, member)) if takes_arguments else []
                        )
    return found


def flags():
    """For each command, its flags and arguments, with whether each takes a value."""
    return {
        name: {
            spelling: not getattr(parameter, "is_flag", False)
            for parameter in command.params
            for spelling in parameter.opts
        }
        for name, command in {"": main, **main.commands}.items()
    }


def keys(document, prefix=""):
    if isinstance(document, list):
        return {key for item in document for key in keys(item, prefix)}
    if not isinstance(document, dict):
        return set()
    return {
        key for name, value in document.items() for key in (prefix + name, *keys(value, f"{prefix}{name}."))
    }


def json_keys(folder):
    """The keys of each command's report, for each task."""
    rows = [line.split(",") for line in ENGEL.read_text().splitlines()[1:61]]
    lines = [
        f"{x},{float(x) + 9},{y},{float(y) + 30},{'ab'[float(y) > 550]},{'uv'[i % 2]}"
        for i, (x, y) in enumerate(rows)
    ]
    (data := folder / "rows.csv").write_text("\n".join(["x_lower,x_upper,y,top,class,side", *lines]))
    jobs = {
        "coverage": ("surrogate", "--target", "y", "--features", "x_lower", "--coverage", "0.8"),
        "budget": ("surrogate", "--target", "y", "--features", "x_lower", "--budget", "200"),
        "targets": ("tobit", "--lower", "y", "--upper", "top", "--features", "x_lower"),
        "features": ("minimax-classifier", "--target", "class", "--features", "x_lower,x_upper"),
    }
    model, reports = folder / "model.json", {"methods": run_json("methods", "svr", "--check")}
    for job, (method, *given) in jobs.items():
        reports[f"fit {job}"] = run_json("fit", data, "--method", method, *given, "-o", model)
        reports[f"show {job}"] = run_json("show", model)
        reports[f"evaluate {job}"] = run_json("evaluate", model, data, "--by", "side")
        reports[f"compare {job}"] = run_json(
            "compare", data, "--methods", method, *given, "--l2", 0, "--splits", 2
        )
    reports["curve"] = run_json("curve", data, "--methods", *jobs["budget"][:-2], "--l2", 0, "--budgets", 200)
    return {name: sorted(keys(report)) for name, report in reports.items()}
