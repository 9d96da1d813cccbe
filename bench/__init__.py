"""The harness: command line, targets, probes, verdict and runner. `check` is its Python interface."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .api import check

__all__ = ["check"]


def __getattr__(name: str) -> object:
    """Import the runner only when it is asked for: every command and every worker imports this package."""
    if name == "check":
        from .api import check

        return check
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
