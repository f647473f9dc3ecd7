"""Out-of-fold predictions of the fit itself, for cross calibration."""

import numpy as np

from intframe.contract import Session
from intframe.fit.bases import learn_terms
from intframe.fit.gaps import with_gap_features
from intframe.fit.plan import Plan, Terms, scale
from intframe.fit.splitters import first_tests, folds_of
from intframe.fit.task import Unseen

_FEW_ROWS = 2_000
"""Up to this many rows get ten folds, since a fit to nine tenths of them is cheap and closer to the last."""
_ROWS_TO_REUSE = 500
"""On more rows, choosing among a few candidates hardly flatters the folds of `auto`, so they serve again."""


def out_of_fold(plan: Plan, session: Session, solve_seconds: float) -> Unseen:
    """Each training row's outputs from a fit without its fold, with the plan's tuned values.

    There are fewer folds, down to three, where the time left allows no more solves of `solve_seconds`.
    """
    recipe, terms, basis = plan.recipe, plan.terms, plan.terms.basis
    relearned = basis.learns and not basis.cross_fitted
    tuning = plan.cross_validated() if recipe.auto and not relearned else None
    if tuning and len(tuning.rows) == len(terms.rows) > _ROWS_TO_REUSE:
        return tuning
    usual, affordable = 10 if len(terms.rows) <= _FEW_ROWS else 5, session.remaining() / solve_seconds
    folds = first_tests(folds_of(terms.rows, recipe, int(np.clip(affordable, 3, usual))))
    outputs, tested = np.zeros((2, len(terms.rows))), np.zeros(len(terms.rows), bool)
    for done, (train, test) in enumerate(folds):
        session.report(f"cross calibration: fold {done + 1} of {len(folds)}")
        share = session.within(session.remaining() / (len(folds) - done)).at_least(0.2)
        # Terms that are fixed, or out of fold already, serve as they are.
        if relearned:
            kind = next(kind for kind in recipe.bases if kind.name == basis.name)
            own = learn_terms(kind, terms.rows.take(train), recipe, share)
            features = own.basis.transform(with_gap_features(terms.rows.take(test), own.marked).features)
        else:
            own = Terms(basis, terms.rows.take(train), terms.training.take(train))
            features = terms.training.features[test]
        fold = scale(own, recipe).with_values(plan.trial.values)
        problem, result = fold.solve(share)
        if result.interrupted:
            raise KeyboardInterrupt
        outputs[:, test], tested[test] = fold.linear(problem, result).on_terms(features), True
    return Unseen(terms.rows.take(tested), outputs[:, tested])
