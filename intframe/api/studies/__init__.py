"""Several methods on the same splits. `compare` and `curve` are studies of one table.

    flags, keywords or a study file -> Design -> Experiment -> Job -> Run -> Comparison -> tables and figures

A `Design` is one table as the user states it, and an `Experiment` is the same, checked and split. The
`Runner` does each `Job`, or takes its `Run` from the `Cache`. A `Comparison` holds the runs of one table at
one budget.
"""
