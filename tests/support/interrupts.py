"""A real Ctrl-C in the middle of a search."""

import math
import signal

from intframe.solvers.session import open_session
from intframe.solvers.verify import solve_checked


def solve_until_ctrl_c(method, problem):
    """Solve with no time limit, and send this process SIGINT at the search's first report."""

    def report(text):
        if text.startswith("best"):
            signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return solve_checked(method, problem, open_session("auto", math.inf, report))
    finally:
        signal.signal(signal.SIGINT, before)
