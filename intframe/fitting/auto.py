"""The basis `auto`: choosing among the others by cross-validation."""

from intframe.contract import Mask, Session
from intframe.contract.dataset import Dataset
from intframe.contract.extras import has_extra
from intframe.contract.limits import MAX_COLUMNS
from intframe.contract.notes import Notes
from intframe.fitting.plan import Plan, plan_with
from intframe.fitting.settings import Settings

_AUTO_PAIRWISE_FEATURES = 25
_AUTO_CELLS = 100_000_000
"""`auto` makes no basis of more rows times terms than this only to try it."""


def best_plan(rows: Dataset, held: Mask, settings: Settings, session: Session, notes: Notes) -> Plan:
    """The plan whose basis has the least cross-validated loss. The earlier basis wins a tie."""
    bases = _other_bases(rows, notes)
    best = plan_with("linear", rows, held, settings, session.within(session.remaining() / (1 + len(bases))))
    if best.trial.rows is None:
        notes.add("--basis auto had too few rows or too little time to compare bases, so it took linear.")
        return best
    for basis in bases:
        if not session.remaining():
            notes.add(f"--basis auto had no time left to try {basis}.")
            continue
        share = session if basis == bases[-1] else session.within(0.7 * session.remaining())
        plan = plan_with(basis, rows, held, settings, share)
        if plan.trial.loss < best.trial.loss - 1e-7 * abs(best.trial.loss) - 1e-12:
            best = plan
    return best


def _other_bases(rows: Dataset, notes: Notes) -> list[str]:
    """Those that `auto` tries after linear. The likeliest comes first, in case the time runs out."""
    count = len(rows.names)
    terms = {"pairwise": count * (count + 3) // 2} if count < _AUTO_PAIRWISE_FEATURES else {}
    terms["rbf"] = count + 200
    bases = [basis for basis, size in terms.items() if size <= min(MAX_COLUMNS, _AUTO_CELLS / len(rows))]
    if large := [basis for basis in terms if basis not in bases]:
        notes.add(f"--basis auto left out {' and '.join(large)}, because the table is too large.")
    if has_extra("boost"):
        bases.insert(0, "boosted")
    else:
        notes.add("--basis auto left out the boosted basis, because the 'boost' extra is not installed.")
    return bases if count else []
