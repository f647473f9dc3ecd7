"""Finished fits on disk, each under a digest of everything that decides its result."""

import platform
import re
import secrets
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import joblib
import numpy as np
from msgspec import DecodeError, msgpack

import intframe
from intframe.api.studies.design import Experiment
from intframe.api.studies.fits import Job, Run
from intframe.data.writing import atomic

_LIBRARIES = ("numpy", "scipy", "numba", "highspy", "pyomo", "scikit-learn")
_OWN_PACKAGES = ("intframe", "intframe_plugins")
_IMPORT = re.compile(rb"^[ \t]*(?:from(?= +[\w.]+ +import)|import) +(\w+)", re.MULTILINE)


def versions() -> dict[str, str]:
    """Those of the software that can change a fit."""
    own = {"intframe": intframe.__version__, "Python": platform.python_version()}
    return own | {name: metadata.version(name) for name in _LIBRARIES}


class Cache:
    """A folder with a file for each job. A file appears whole or not at all, so several runs can share it.

    Unlike a pickle, a file can hold no code.
    """

    def __init__(self, folder: Path, plugin_files: Sequence[Path]) -> None:
        own_code = [file.read_bytes() for package in _OWN_PACKAGES for file in _files(package)]
        self._folder, self._software = folder, joblib.hash([versions(), own_code])
        self._plugin_files = {f"intframe_file_{file.stem}": [file] for file in plugin_files}
        # These serve many jobs, and are computed once for each study, since a file may change between two.
        self._code, self._inputs = cache(self._code_of), cache(self._inputs_of)

    def get(self, job: Job) -> list[Run] | None:
        """The job's runs, unless its file is missing or damaged."""
        with suppress(OSError, DecodeError):
            content = self._path(job).read_bytes()
            return msgpack.decode(content, type=list[Run], dec_hook=lambda _, values: np.array(values))
        return None

    def put(self, job: Job, runs: Sequence[Run]) -> None:
        """Keep the job's runs, marked as they will be when they are read."""
        kept = [replace(run, reused=True) for run in runs]
        with atomic(self._path(job)) as temporary:
            temporary.write_bytes(msgpack.encode(kept, enc_hook=lambda array: array.tolist()))

    def _path(self, job: Job) -> Path:
        split = np.packbits(job.experiment.splits[job.split]).tobytes()
        key = joblib.hash([self._inputs(job.experiment, job.label), split, job.budgets])
        return self._folder / f"{key}.msgpack"

    def _inputs_of(self, experiment: Experiment, label: str) -> str:
        """A digest of all that a method's jobs on one table share. Names and other methods play no part."""
        described = self._described([experiment.recipes[label], experiment.loss, experiment.tunes_once])
        return str(joblib.hash([self._software, experiment.schema, experiment.rows, described]))

    def _described(self, value: object) -> object:
        """The value as plain lists and text, with the source code behind each class in it."""
        if hasattr(value, "__qualname__"):  # a class or a function
            # A class that was made inside a function may depend on that function's variables.
            return [
                (each.__qualname__, self._code("" if "<locals>" in each.__qualname__ else each.__module__))
                for each in getattr(value, "__mro__", [value])
            ]
        if isinstance(value, Mapping):
            return sorted((str(key), self._described(each)) for key, each in value.items())
        if isinstance(value, list | tuple | frozenset):
            return list(map(self._described, sorted(value) if isinstance(value, frozenset) else value))
        if hasattr(value, "__dict__") and not isinstance(value, Enum):
            return self._described([type(value), vars(value)])
        return joblib.hash(value) if isinstance(value, np.ndarray) else repr(value)

    def _code_of(self, module: str) -> str:
        """A digest of the module's whole package, and of what that imports.

        Code without a file, as in a notebook, gets a random one, so that its fits are never reused.
        """
        package = module.partition(".")[0]
        if package in (*sys.stdlib_module_names, *_OWN_PACKAGES):
            return ""
        files = self._plugin_files.get(package) or _files(package)
        return joblib.hash(list(_with_imports(files, {package}))) if files else secrets.token_hex()


def _files(package: str) -> list[Path]:
    """The source files of a top-level package or module, if it has any."""
    if package == "__main__":
        return [Path(file)] if Path(file := getattr(sys.modules[package], "__file__", "")).is_file() else []
    with suppress(ValueError):  # A module that was made at run time has no spec.
        if package and (spec := find_spec(package)):
            folders = map(Path, spec.submodule_search_locations or ())
            inner = sorted(file for folder in folders for file in folder.rglob("*.py"))
            return inner or [Path(spec.origin or "")] * spec.has_location
    return []


def _with_imports(files: Sequence[Path], seen: set[str]) -> Iterator[object]:
    """The files' bytes. Then for each package that they import, its version; or the same, if it is local."""
    contents = [file.read_bytes() for file in files]
    yield from contents
    names = {name.decode() for content in contents for name in _IMPORT.findall(content)}
    for name in sorted(names - seen - {*sys.stdlib_module_names, *_OWN_PACKAGES}):
        seen.add(name)
        if (own := _files(name)) and "site-packages" not in own[0].parts:
            yield from _with_imports(own, seen)
        else:
            with suppress(metadata.PackageNotFoundError):
                yield metadata.version(name)
