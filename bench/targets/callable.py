"""Any Python function as a subject: one call is one step."""

import faulthandler
import gc
import importlib
import importlib.machinery
import importlib.util
import inspect
import resource
import sys
import time
import traceback
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from schedleak.reports.record import Run
from schedleak.workloads.errors import InputError, unknown

from ..errors import TargetError
from ..job import Job, KubeOptions, Limits, Traits
from ..probes.python.capacity import LargeContainers
from ..probes.python.heap import LocalProbe, collect_garbage, collector_is_on
from ..probes.python.holders import loaded_modules
from ..subject import Attribution, Observations, Probe, Subject
from .base import TargetKind

HORIZON = 200_000  # steps: a third of it is warm-up, which outlasts a cache of 50,000 entries
SECONDS = 3.0  # that the horizon lasts at least, so that growth and expiry by the clock can show
BUDGET_OVER_SECONDS = 50  # a smaller budget shortens that, so that the longest run still fits into it
SHORTEST_SLEEP_SECONDS = 0.02
DESCRIPTORS = 65_536  # room to see a leak of them before the function fails of it


class CallableSubject:
    unit = "step"
    stride = 1

    def __init__(
        self,
        name: str,
        module: ModuleType,
        function: Callable[[], object],
        limits: Limits,
        progress: Callable[[int], None],
    ) -> None:
        self.horizon, self._progress = limits.horizon or HORIZON, progress
        usual = min(SECONDS, limits.budget / BUDGET_OVER_SECONDS)
        self.pause_seconds = usual if limits.seconds is None else limits.seconds
        self._due = 0.0  # when the calls made so far should have ended
        self._local_probe = LocalProbe()
        self.probe: Probe = self._local_probe
        self._name, self._module, self._function = name, module, function
        self._call: Callable[[], object] = self._first_call
        self._done = 0

    def advance(self, work: int, sample_peak: Callable[[], None] | None = None) -> int:
        step, began = self._done, time.monotonic()
        try:
            while step < work:
                step += 1
                self._call()
        except _Unsuitable as error:
            raise InputError(f"{self._name} {error}") from None
        except BaseException as error:
            raise TargetError(f"call {step:,} {_failure(error)}") from None
        calls, self._done = step - self._done, step
        self._keep_pace(calls, began)
        return step

    def hazards_fired(self) -> int:
        return 0

    def gauges(self) -> dict[str, float]:
        return {}

    def roots(self) -> dict[str, object]:
        """Return every module, since a library may hold the leak. The user's own wins a tie."""
        return {self._module.__name__: self._module, **loaded_modules()}

    def finish(self) -> Observations:
        off = "The program turns the garbage collector off, so its reference cycles are never freed."
        return Observations(caveats=[] if collector_is_on() else [off])

    def explain(self, run: Run) -> Attribution:
        return Attribution()

    def _keep_pace(self, calls: int, began: float) -> None:
        """Spread a fast function's calls evenly over time. One that has fallen behind does not catch up."""
        allotted = calls * self.pause_seconds / self.horizon
        self._due = max(self._due, began - SHORTEST_SLEEP_SECONDS) + allotted
        while (ahead := self._due - time.monotonic()) > SHORTEST_SLEEP_SECONDS:
            time.sleep(min(ahead, 1.0))
            self._progress(self._done)

    def _first_call(self) -> None:
        """Only the result shows whether a call does its work, or hands back something that would."""
        function: Callable[[], Any] = self._function
        result = function()
        self._call = function
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise _Unsuitable(
                "returns a generator, so a call runs none of its body. Consume it in a function."
            )
        body = inspect.getattr_static(result, "gen", None)  # where contextlib keeps a decorated function
        if isinstance(result, AbstractContextManager | AbstractAsyncContextManager) and (
            inspect.isgenerator(body) or inspect.isasyncgen(body)
        ):
            raise _Unsuitable(
                "returns a context manager, so a call runs none of its body. Enter it in a function."
            )
        if inspect.isawaitable(result):
            self._await_calls(result)
        del result, body
        collect_garbage()
        self._local_probe.large_containers = LargeContainers()
        gc.freeze()  # later collections need not walk what was imported, or made on first use

    def _await_calls(self, first: Awaitable[object]) -> None:
        import asyncio

        loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        function: Callable[[], Any] = self._function
        self._call = lambda: loop.run_until_complete(function())
        loop.run_until_complete(first)


class _Unsuitable(Exception):
    pass


class PythonCallable(TargetKind):
    """The target of `schedleak check`. It has no operations, so no workload can be run on it."""

    traits = Traits(
        source="callable",
        deterministic=False,
        exclusive=False,
        in_process=True,
        scheduler_options=False,
        abilities=(),
    )
    forms = {}

    def parse(self, text: str, options: KubeOptions) -> NoReturn:
        raise InputError(f"target {text!r}: a function runs no workload; use `schedleak check`")

    def open(self, job: Job, folder: Path, heartbeat: Callable[[], None]) -> NoReturn:
        self.parse(job.target.name, job.target.kube)

    def open_subject(
        self, job: Job, folder: Path, progress: Callable[[int], None]
    ) -> AbstractContextManager[Subject]:
        return nullcontext(_prepare(job, progress))


def _prepare(job: Job, progress: Callable[[int], None]) -> Subject:
    # So that a crash says where it was. From 3.14 a long C stack would push that out of the error message.
    only_python: dict[str, Any] = {"c_stack": False} if sys.version_info >= (3, 14) else {}
    faulthandler.enable(**only_python)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        most = DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, DESCRIPTORS)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))
    module, function = load(job.target.path, job.target.search_path)
    return CallableSubject(job.target.name, module, function, job.limits, progress)


def load(name: str, search_path: Sequence[str] = ()) -> tuple[ModuleType, Callable[[], object]]:
    """Import FILE.py:FUNCTION or MODULE:FUNCTION. The function may be an attribute of an attribute."""
    source, _, attributes = name.rpartition(":")
    if not source or not attributes:
        raise InputError(f"{name!r}: expected FILE.py:FUNCTION or MODULE:FUNCTION")
    module = _import(source, search_path)
    function: Any = module
    for attribute in attributes.split("."):
        if not hasattr(function, attribute):
            known = [key for key, value in inspect.getmembers_static(function) if callable(value)]
            raise InputError(f"{source}: {unknown('function', attribute, (k for k in known if k[0] != '_'))}")
        function = getattr(function, attribute)
    if not callable(function):
        raise InputError(f"{name} cannot be called: its type is {type(function).__name__}")
    try:
        with suppress(ValueError):  # some built-in functions have no signature
            inspect.signature(function, follow_wrapped=False).bind()
    except TypeError as error:
        raise InputError(f"{name} must take no arguments, but a call is {error}") from None
    return module, function


def _import(source: str, search_path: Sequence[str]) -> ModuleType:
    """Import with the user's folders first on the path, and leave them last, where they shadow nothing."""
    file, dotted, folders = None, source, [str(Path.cwd()), *search_path]
    if source.endswith(".py") or "/" in source:
        file = Path(source).absolute()
        if not file.is_file():
            raise InputError(f"{source}: {'it is a folder' if file.is_dir() else 'no such file'}")
        root, dotted = file.parent, file.stem
        while (root / "__init__.py").is_file() and root.name.isidentifier():
            root, dotted = root.parent, f"{root.name}.{dotted}".removesuffix(".__init__")
        folders.insert(0, str(root))
    elif not all(part.isidentifier() for part in source.split(".")):
        raise InputError(f"{source!r} is neither a .py file nor the name of a module")
    folders = [folder for folder in dict.fromkeys(folders) if folder not in sys.path]
    sys.path[:0] = folders
    try:
        return _import_file(file, dotted) if file else importlib.import_module(dotted)
    except (ImportError, SyntaxError) as error:
        raise InputError(f"{source} cannot be imported: {type(error).__name__}: {error}") from None
    except BaseException as error:
        raise TargetError(f"importing {source} {_failure(error)}") from None
    finally:
        sys.path[:] = [folder for folder in sys.path if folder not in folders] + folders


def _import_file(file: Path, dotted: str) -> ModuleType:
    if dotted != file.stem:  # part of a package, whose relative imports must work
        return importlib.import_module(dotted)
    name = dotted.replace(".", "_")
    name += "_" if name in sys.modules or name in sys.stdlib_module_names else ""
    loader = importlib.machinery.SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _failure(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        what = f"exited: sys.exit({'' if error.code is None else repr(error.code)})"
    else:
        what = "raised " + traceback.format_exception_only(error)[-1].strip()[:500]
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith("<")
    ]
    last = frames[-1]
    return what if last.filename == __file__ else f"{what} (at {Path(last.filename).name}:{last.lineno})"
