"""The exact searches for 0/1 losses, which `exact` and the classifier's indicator loss share.

`rows` chooses which rows to give up, so that a linear program over the others does best. `slopes` minimises a
weighted quantile of residuals by branch and bound on boxes of slopes, and loads numba. Neither needs a big-M.
`milp` hands a big-M model to a solver. All of them improve an `incumbent`.
"""
