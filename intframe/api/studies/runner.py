"""Doing the jobs of a study: in this process, in several, or on a Dask cluster."""

import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import product, starmap
from numbers import Integral
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from intframe.api.studies.cache import Cache
from intframe.api.studies.design import Experiment
from intframe.api.studies.fits import Job, Run, run_job
from intframe.api.studies.results import Comparison
from intframe.contract import InputError, Report, SolveError, setting
from intframe.contract.errors import require_extra, with_keywords
from intframe.contract.solver import silent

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
