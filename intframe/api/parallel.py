"""Running the same function on many tasks: here, through joblib, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeVar

from intframe.contract import InputError, SolveError, setting
from intframe.contract.extras import require_extra
from intframe.contract.solver import Report, silent

Outcome = TypeVar("Outcome")

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60


@dataclass(frozen=True)
class Runner:
    """Where tasks run, and the callbacks that get their progress.

    Attributes
    ----------
    jobs : int
        Local processes; -1 for one on each core.
    scheduler : str or None
        The address of a Dask scheduler, which takes the place of `jobs`.
    report : callable
        Gets the tasks' own progress, if they run in this process.
    advance : callable
        Gets how many tasks are done, and of how many.
    """

    jobs: int = 1
    scheduler: str | None = None
    report: Report = silent
    advance: Callable[[int, int], None] = lambda done, total: None

    def __post_init__(self) -> None:
        if isinstance(self.jobs, bool) or not isinstance(self.jobs, Integral) or self.jobs == 0:
            raise InputError(
                f"{setting('jobs')} cannot be {self.jobs!r}. "
                "Give a number of processes, or -1 for one on each core."
            )
        if not isinstance(self.scheduler, str | None):
            raise InputError(f"scheduler takes an address as text, not a {type(self.scheduler).__name__}.")

    def map(
        self, work: Callable[[Any, Any, Report], Outcome], shared: Any, tasks: Sequence[Any]
    ) -> list[Outcome]:
        """`work(shared, task, report)` for each task, in the tasks' order wherever they ran."""
        outcomes: list[Outcome] = []
        self.advance(0, len(tasks))
        for outcome in (self._on_dask if self.scheduler else self._locally)(work, shared, tasks):
            outcomes.append(outcome)
            self.advance(len(outcomes), len(tasks))
        return outcomes

    def _locally(self, work: Callable[..., Any], shared: Any, tasks: Sequence[Any]) -> Iterator[Any]:
        from joblib import Parallel, delayed

        report = self.report if self.jobs == 1 else silent
        calls = (delayed(work)(shared, task, report) for task in tasks)
        yield from Parallel(self.jobs, return_as="generator")(calls)

    def _on_dask(self, work: Callable[..., Any], shared: Any, tasks: Sequence[Any]) -> Iterator[Any]:
        # Not joblib's Dask backend: that runs the tasks in this process if the cluster has one thread, and it
        # either sends the data with every task or scatters it, so that it is lost with its workers.
        require_extra("dask", setting("scheduler"))
        import distributed

        try:
            client = distributed.Client(self.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {self.scheduler}. Check the address. ({error})"
            ) from error
        with client:
            try:
                client.wait_for_workers(1, timeout=_WORKER_SECONDS)
                # A task and not scattered data, so that the scheduler can restore it when a worker dies.
                data = client.submit(_same, shared, pure=False)
                for future in [client.submit(work, data, task, silent, pure=False) for task in tasks]:
                    yield future.result()
            except InputError:
                raise
            except Exception as error:
                raise SolveError(
                    f"The Dask cluster could not finish the work ({type(error).__name__}: {error}). "
                    "Check that it has workers, with the same intframe and plugins installed."
                ) from error


def _same(value: Outcome) -> Outcome:
    return value
