"""The command line, and the one place where errors become messages and exit codes."""

import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence

import typer

from schedleak.reports.errors import RecordError
from schedleak.workloads.errors import InputError

from .commands import bisect, cache, check, compare, diagnose, doctor, hunt, inspect, nightly, report, run
from .commands import list as listing
from .errors import TargetError

HELP = """Find memory leaks in cluster schedulers, name what holds the memory, and show whether a fix worked.

Exit codes: 0 nothing wrong, 1 a finding, 2 bad usage or input, 3 inconclusive, 4 harness or target failed.
"""


class _Warnings(logging.Handler):
    """Shows what the packages below the harness log, such as that a file was moved aside."""

    def emit(self, record: logging.LogRecord) -> None:
        from . import terminal  # slow to import

        terminal.warn(record.getMessage())


def application(*commands: Callable[..., None], help: str | None = None) -> typer.Typer:
    app = typer.Typer(
        help=help,
        no_args_is_help=len(commands) != 1,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for command in commands:
        app.command()(command)
    return app


def commands() -> typer.Typer:
    app = application(help=HELP)
    for module in (listing, compare, run, report, check, nightly, hunt, diagnose, inspect, bisect, doctor):
        app.command(module.__name__.rpartition(".")[2])(module.main)
    caching = application(help="List or prune the programs that schedleak has downloaded and built.")
    caching.command("list")(cache.show)
    caching.command("prune")(cache.prune)
    app.add_typer(caching, name="cache")
    return app


def main(args: Sequence[str] | None = None) -> int:
    return invoke(commands(), args, "schedleak")


def invoke(app: typer.Typer, args: Sequence[str] | None = None, name: str | None = None) -> int:
    """Run a command and return its exit code. SCHEDLEAK_DEBUG=1 lets an unexpected error's traceback out."""
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is signal.SIG_DFL:
            signal.signal(ending, signal.default_int_handler)  # the same clean-up as for Ctrl-C
    logging.getLogger("schedleak").handlers = [_Warnings()]
    try:
        app(args, prog_name=name)
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 0 if stop.code is None else 4
    except KeyboardInterrupt:
        return 130
    except (InputError, RecordError) as error:
        return _fail(str(error), 2)
    except TargetError as error:
        return _fail(str(error), 4)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 4)
    except Exception as error:  # left alone, it would exit with 1, which means a finding
        if os.environ.get("SCHEDLEAK_DEBUG"):
            raise
        return _fail(f"internal {type(error).__name__}: {error}. SCHEDLEAK_DEBUG=1 shows where.", 4)
    return 0


def _fail(message: str, code: int) -> int:
    print(f"error: {message}", file=sys.stderr)
    return code
