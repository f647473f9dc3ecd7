"""The branch and bound for 0/1 losses, which `exact` and the classifier's indicator loss share.

`incumbent` holds the best model, the bound and the limits on time and work.
`rows` branches on the rows to give up, and bounds a node by a linear program over the other rows.
`slopes` branches on boxes of slopes, and bounds a node by interval arithmetic. `kernel` is its compiled loop.
`milp` hands a big-M model to a solver. The other two searches need no M.
"""
