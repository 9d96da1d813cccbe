"""A workload of one's own, written in Python: a hazard, and optionally the traffic under it."""

import runpy
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import msgspec

from . import file
from .builtin import CHURN, Builtin, compose
from .documents import Document
from .errors import InputError
from .hazards import Hazard, Scene, caught
from .ops import Value, Workload
from .params import Param, resolve
from .traffic import Traffic, node, pod

__all__ = ["Param", "Recipe", "Scene", "Traffic", "caught", "node", "pod"]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What a Python file assigns to `workload`. Without `traffic`, the hazard goes over the usual churn."""

    summary: str
    hazard: Hazard | None = None
    traffic: Callable[[dict[str, Value], Random], Traffic] | None = None
    params: tuple[Param, ...] = ()
    target: str = "reference"


def build(
    path: Path, settings: Mapping[str, Value], seed: int, real: bool, given: Traffic | None
) -> Workload:
    """Run the user's file. Traffic from `--trace` or `--nodes` takes the place of the recipe's own."""
    with _blamed_on(path):
        recipe = runpy.run_path(str(path)).get("workload")
        if not isinstance(recipe, Recipe):
            raise InputError(f"{path}: it must assign a schedleak.workloads.custom.Recipe to `workload`")
        builtin = Builtin(recipe.summary, recipe.hazard, tuple(recipe.params), recipe.target)
        if recipe.traffic and given is None:
            churn = {param.name for param in CHURN} - {param.name for param in recipe.params}
            values = resolve([param for param in builtin.params if param.name not in churn], settings, real)
            given = recipe.traffic(values, Random(seed))
            if not isinstance(given, Traffic) or not given.round:
                raise InputError(f"{path}: its traffic must return a Traffic with a round")
            workload = _over_own_traffic(path.stem, builtin, values, seed, given)
        else:
            workload = compose(path.stem, builtin, settings, seed, real, given)
        data = {"format": file.FORMAT, **msgspec.to_builtins(workload)}
    return file.decode(Document(str(path), data, ""))


def _over_own_traffic(
    name: str, builtin: Builtin, values: dict[str, Value], seed: int, traffic: Traffic
) -> Workload:
    """Compose with all of `values`, even one such as `pods` that a built-in drops along with its churn."""
    if hazard := builtin.hazard:
        builtin = replace(builtin, hazard=lambda create, scene: hazard(create, replace(scene, params=values)))
    rate = {key: value for key, value in values.items() if key == "hazard_rate"}
    workload = compose(name, builtin, rate, seed, False, traffic)
    workload.params = values
    return workload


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
