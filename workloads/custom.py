"""A workload of one's own, written in Python: a hazard, and optionally the traffic under it."""

import runpy
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec

from . import file
from .documents import Document
from .errors import InputError
from .hazards import Scene, caught
from .ops import FORMAT, Value, Workload
from .params import Param
from .recipe import Recipe, compose
from .traffic import Traffic, node, pod

__all__ = ["Param", "Recipe", "Scene", "Traffic", "caught", "node", "pod"]


def build(
    path: Path, settings: Mapping[str, Value], seed: int, real: bool, given: Traffic | None
) -> Workload:
    """Run the user's file. Traffic from `--trace` or `--nodes` takes the place of the recipe's own."""
    with _blamed_on(path):
        recipe = runpy.run_path(str(path)).get("workload")
        if not isinstance(recipe, Recipe):
            raise InputError(f"{path}: it must assign a schedleak.workloads.custom.Recipe to `workload`")
        workload = compose(path.stem, recipe, settings, seed, real, given)
        data = {"format": FORMAT, **msgspec.to_builtins(workload)}
    return file.decode(Document(str(path), data, ""))


@contextmanager
def _blamed_on(path: Path) -> Iterator[None]:
    """Report an exception from the user's code as bad input, at the last line of theirs that ran."""
    try:
        yield
    except InputError:
        raise
    except SyntaxError as error:
        raise InputError(f"{error.filename or path}:{error.lineno}: {error.msg}") from None
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((f":{frame.lineno}" for frame in reversed(frames) if frame.filename == str(path)), "")
        raise InputError(f"{path}{line}: {type(error).__name__}: {error}") from None
