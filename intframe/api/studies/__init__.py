"""Several methods on the same splits. `compare` and `curve` are studies of one table.

    flags, keywords or a study file -> Design -> Experiment -> Job -> Run -> Comparison -> tables and figures

A `Design` is the methods, splits and budgets as the user states them, and an `Experiment` is one table with
those, checked and split. The `Runner` does each `Job`, or takes its `Run` from the `Cache`. A `Comparison`
holds the runs of one table, and a study is a list of those. A study file's keys are flags,
so `cli/study_file.py` reads it.
"""
