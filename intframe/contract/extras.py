"""Optional dependencies."""

from importlib.util import find_spec

from intframe.contract.errors import InputError

_MODULES = {
    "dask": "distributed",
    "excel": "python_calamine",
    "parquet": "pyarrow",
    "plot": "matplotlib",
}


def has_extra(extra: str) -> bool:
    """Whether the extra is installed."""
    return find_spec(_MODULES[extra]) is not None


def require_extra(extra: str, purpose: str) -> None:
    """Refuse `purpose` unless the extra is installed.

    Parameters
    ----------
    extra : {"dask", "excel", "parquet", "plot"}
    purpose : str
        What needs it, as the subject of a sentence.
    """
    if not has_extra(extra):
        raise InputError(
            f"{purpose} needs the '{extra}' extra, which is not installed. "
            f'Run pip install ".[{extra}]" in a checkout of intframe.'
        )
