"""Doing the jobs of a study that are not on disk yet: in this process, in several, or on a Dask cluster."""

import os
import platform
import re
import secrets
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from itertools import product, starmap
from numbers import Integral
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from msgspec import DecodeError, msgpack

import intframe
from intframe.api.studies.design import Experiment
from intframe.api.studies.fits import Job, Run, run_job
from intframe.api.studies.results import Comparison
from intframe.contract.errors import InputError, SolveError, require_extra, setting, with_keywords
from intframe.contract.solver import Report, silent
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


_CONNECT_SECONDS, _WORKER_SECONDS = 10, 60
_DIED = "The process of this fit died. It may have run out of memory."


@dataclass(frozen=True)
class Runner:
    """Where jobs run, and who is told of them.

    Attributes
    ----------
    jobs : int
        Local processes; -1 for one on each core.
    scheduler : str or None
        The address of a Dask scheduler, which takes the place of `jobs`.
    report : callable
        Gets the fits' own progress, if they run in this process.
    advance : callable
        Gets how many jobs are done, and of how many. Those in the cache are not counted.
    spell : callable
        Words the settings in a failed fit's error for the front end.
    """

    jobs: int = 1
    scheduler: str | None = None
    report: Report = silent
    advance: Callable[[int, int], None] = lambda done, total: None
    spell: Callable[[str], str] = with_keywords
    cache: Cache | None = None

    def __post_init__(self) -> None:
        if isinstance(self.jobs, bool) or not isinstance(self.jobs, Integral) or self.jobs == 0:
            raise InputError(f"{setting('jobs')} cannot be {self.jobs!r}. Give a count, or -1 for all cores.")

    def run(self, *experiments: Experiment) -> list[Comparison]:
        """The comparison of each experiment. Their failures and warnings have been noted."""
        tables, jobs = list(map(self._with_unit, experiments)), list[Job]()
        for table in tables:
            batches = [tuple(table.budgets)] if table.tunes_once else [(each,) for each in table.budgets]
            jobs += starmap(Job, product([table], table.methods, table.splits, batches))
        # Every table's first split comes first, so that the early jobs show how long the rest will take.
        jobs.sort(key=lambda job: list(job.experiment.splits).index(job.split))
        done = self._done(jobs)
        if all(run.error for own in done.values() for run in own):
            raise InputError(f"No method can run, not even a constant. {done[jobs[0]][0].error}")
        runs: dict[Experiment, dict[str, Any]] = {each: {k: {} for k in each.methods} for each in tables}
        for job in jobs:
            for budget, run in zip(job.budgets, done[job], strict=True):
                run.error = run.error and self.spell(run.error)
                runs[job.experiment][job.label].setdefault(budget, []).append(run)
        for comparison in (found := list(starmap(Comparison, runs.items()))):
            comparison.note_troubles()
        return found

    def _with_unit(self, experiment: Experiment) -> Experiment:
        """The experiment with the width of its reference fit, if its budgets are relative."""
        if (recipe := experiment.reference) is None:
            return experiment
        name, every = recipe.method.name, np.ones(len(experiment.rows), bool)
        whole = replace(experiment, splits={1: (every, every)}, methods={name: recipe}, tunes_once=False)
        ((run,),) = replace(self, jobs=1, scheduler=None)._done([Job(whole, name, 1, (None,))]).values()
        if not run.train.get("mean_width"):
            raise InputError(
                f"Relative budgets are multiples of the width of {name}. Give budgets in the target's units "
                f"for {experiment.name or 'this table'}, where it has none. {run.error or 'It is 0.'}"
            )
        # Rounded, so that the budgets read well and are the same on any machine.
        return replace(experiment, unit=float(f"{run.train['mean_width']:.4g}"))

    def _done(self, jobs: Sequence[Job]) -> dict[Job, list[Run]]:
        """Each job's runs. Those that succeed are kept at once. A failure is not, as its cause may pass."""
        done: dict[Job, list[Run]] = {}
        for job in jobs:
            if isinstance(reason := job.experiment.methods[job.label], str):
                done[job] = [Run(error=reason)] * len(job.budgets)
            elif self.cache and (kept := self.cache.get(job)):
                done[job] = kept
        left = [job for job in jobs if job not in done]
        self.advance(0, len(left))
        results = self._on_dask(left) if self.scheduler and left else self._locally(left)
        for count, (job, runs) in enumerate(results, 1):
            done[job] = runs or [Run(error=_DIED)] * len(job.budgets)
            if self.cache and not any(run.error for run in done[job]):
                self.cache.put(job, runs)
            self.advance(count, len(left))
        return done

    def _locally(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, list[Run]]]:
        """If a process dies, the jobs that may have been running are run alone, to find any at fault.

        Such a job has no runs.
        """
        left, count = dict(enumerate(jobs)), effective_n_jobs(self.jobs)
        report = self.report if count == 1 else silent
        # After Ctrl-C, joblib would advise on the jobs that it cancels.
        warnings.filterwarnings("ignore", r"\d+ tasks ", UserWarning, "joblib")

        def results(places: Sequence[int]) -> Iterator[tuple[Job, list[Run]]]:
            calls = (delayed(_numbered)(place, jobs[place], report, os.getpid()) for place in places)
            with suppress(BrokenExecutor):
                for place, runs in Parallel(count, return_as="generator_unordered", batch_size=1)(calls):
                    yield left.pop(place), runs

        while left:
            yield from results(list(left))
            for place in list(left)[:count]:
                yield from results([place])
                if job := left.pop(place, None):
                    yield job, []

    def _on_dask(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, list[Run]]]:
        # Not joblib's Dask backend: that runs the jobs in this process if the cluster has one thread, and it
        # either sends the data with every job or scatters it, so that it is lost with its workers.
        require_extra("dask", setting("scheduler"))
        import distributed

        try:
            client = distributed.Client(self.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, TypeError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {self.scheduler}: {error}") from error
        with client:
            try:
                client.wait_for_workers(1, timeout=_WORKER_SECONDS)
                # Tasks and not scattered data, so that the scheduler can restore them when a worker dies.
                tables = {job.experiment for job in jobs}
                sent = {each: client.submit(lambda table: table, each, pure=False) for each in tables}
                futures = {client.submit(run_job, sent[job[0]], *job[1:], pure=False): job for job in jobs}
                for future in distributed.as_completed(futures, loop=client.loop):
                    died = isinstance(future.exception(), distributed.KilledWorker)
                    yield futures[future], [] if died else future.result()
            except Exception as error:
                raise SolveError(
                    f"The Dask cluster could not finish the work ({type(error).__name__}: {error}). "
                    "Check that it has workers, with the same intframe and plugins installed."
                ) from error


def _numbered(place: int, job: Job, report: Report, parent: int) -> tuple[int, list[Run]]:
    _end_with(parent)
    return place, run_job(*job, report)


@cache
def _end_with(parent: int) -> None:
    """In a worker, watch for the study to be killed. joblib would leave the worker running for minutes."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    if os.getppid() == parent:
        threading.Thread(target=watch, daemon=True).start()
