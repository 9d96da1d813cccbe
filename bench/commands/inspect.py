"""`schedleak inspect`."""

import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from schedleak.workloads.errors import InputError

from . import options


def main(
    subjects: Annotated[
        list[str],
        Argument(metavar="PID | FILE...", help="A process, or its cores or snapshots, oldest first."),
    ],
    duration: Annotated[
        str, Option("--duration", metavar="DURATION", help="Take nine readings over this long, such as 20m.")
    ] = "",
    save: Annotated[Path | None, Option(metavar="FILE", help="Write the last reading as a snapshot.")] = None,
    max_pause: Annotated[
        float, Option(metavar="SECONDS", min=0.001, max=3600, help="Never stop the process for longer.")
    ] = 2.0,
    executable: options.Executable = None,
    show_keys: options.ShowKeys = False,
    out: options.Out = options.DEFAULT_OUT,
) -> None:
    """Name the fields that hold the memory of any Go program, and those that grow."""
    from .. import durations
    from ..inspect import session

    if math.isnan(max_pause):
        raise InputError("--max-pause: expected a number of seconds")
    numbers = [each for each in subjects if each.isascii() and each.isdigit()]
    if not numbers:
        if duration or save:
            raise InputError(
                f"{'--duration' if duration else '--save'} is for a running process, and not a file"
            )
        raise Exit(
            session.of_files(list(map(Path, subjects)), [executable] if executable else [], show_keys, out)
        )
    if subjects[1:] or executable:
        raise InputError(f"a process is inspected alone, with no file. For a file, write ./{numbers[0]}")
    seconds = durations.seconds("--duration", duration) if duration else 0
    raise Exit(session.of_process(int(numbers[0][:18]), seconds, max_pause, save, show_keys, out))
