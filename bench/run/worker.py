"""The fresh process in which one pass of one job runs."""

import os
import sys
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec

from schedleak.reports.record import Run
from schedleak.workloads.errors import InputError

from ..errors import TargetError
from ..job import Job
from ..subject import Subject
from .process import Pulse

# Files in the scratch folder.
JOB, RUN, ANSWER, ARTEFACTS = "job", "run", "answer", "artefacts"


class Answer(msgspec.Struct):
    run: Run | None = None
    error: str = ""
    bad_input: bool = False


def open_subject(job: Job, folder: Path, progress: Callable[[int], None]) -> AbstractContextManager[Subject]:
    if job.target.kind == "callable":
        from ..targets import callable as function

        return function.open_subject(job, progress)
    from ..targets import rounds

    return rounds.open_subject(job, folder, progress)


def measure(scratch: Path, which: str) -> Run:
    job = msgspec.msgpack.decode((scratch / JOB).read_bytes(), type=Job)
    run = msgspec.msgpack.decode((scratch / RUN).read_bytes(), type=Run)
    pulse = Pulse(scratch)
    pulse(0)
    with open_subject(job, scratch / ARTEFACTS, pulse) as subject:
        pulse.planned = subject.horizon
        if which == "verdict":
            from ..measure.verdict_pass import verdict_pass

            verdict_pass(subject, job.limits, run, pulse)
        else:
            from ..measure.attribution_pass import attribution_pass

            attribution_pass(subject, run.samples.work[-1], run, scratch / ARTEFACTS, pulse)
    return run


def main(scratch: Path, which: str) -> None:
    try:
        answer = Answer(measure(scratch, which))
    except (InputError, TargetError) as error:
        answer = Answer(error=str(error), bad_input=isinstance(error, InputError))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        answer = Answer(
            error=f"{type(error).__name__}: {error} (at {Path(place.filename).name}:{place.lineno})"
        )
    (scratch / ANSWER).write_bytes(msgspec.msgpack.encode(answer))
    os._exit(0)  # the subject may have left threads that would never let the interpreter end


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
