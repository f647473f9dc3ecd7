"""Minimising a weighted quantile of linear residuals, by branch and bound on boxes of slopes.

Its cost grows with the number of slopes, and only mildly with the rows. Importing its modules loads numba.
"""
