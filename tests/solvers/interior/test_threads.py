"""The limit on BLAS threads, and solves that run at once."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import scipy.linalg  # noqa: F401  (It loads scipy's own BLAS.)
from threadpoolctl import threadpool_info, threadpool_limits

from intframe.solvers.threads import single_blas_thread
from support.statements import budget, fan_rows, solve


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_limit_holds_until_the_last_holder_leaves_in_any_order():
    with threadpool_limits(2, "blas"), ExitStack() as first, ExitStack() as second:
        before = blas_threads()
        first.enter_context(single_blas_thread())
        second.enter_context(single_blas_thread())
        first.close()
        assert blas_threads() <= {1}
        second.close()
        assert blas_threads() == before


def test_solves_in_several_threads_match_solves_in_one():
    shared = fan_rows(5000)

    def fit(at_most):
        return solve(budget(shared, at_most), shared).coefficients

    budgets = [0.5, 1.0, 1.5, 2.0]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(fit, budgets))
    assert np.array_equal(together, list(map(fit, budgets)))
