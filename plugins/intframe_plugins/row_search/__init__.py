"""Choosing which rows to give up, so that a linear program over the others does best. No big-M is needed.

`exact` and the classifier's indicator loss are both problems of this kind.
"""
