"""A sequence in plain steps."""

from collections.abc import Iterator

from schedleak.reports.units import series
from schedleak.workloads import ops
from schedleak.workloads.ops import Op

from .sequence import Sequence
from .vocabulary import GANG, LONG_LIVED, TEMPLATES

PLACES = {
    "filter": "in Filter",
    "preempt": "in preemption, once its victims are found",
    "permit": "at Permit",
    "prebind": "in PreBind",
    "bind": "in Bind",
    "allocation-reply": "while the core's reply is on its way",
}
FAILURES = {
    "filter": "Let Filter reject {} on every node.",
    "preempt": "Make the preemption for {} fail.",
    "permit": "Reject {} at Permit.",
    "prebind": "Make PreBind fail for {}.",
    "bind": "Make Bind fail for {}.",
    "allocation-reply": "Deliver the reply for {}, and make its binding fail.",
}


def steps(sequence: Sequence) -> list[str]:
    """Return the set-up, the round and the harness's own ending of it, as sentences."""
    standing = [f"{op.name} ({_thing(op)})" for op in sequence.setup if isinstance(op, ops.Create)]
    return [
        f"Start with {series(standing) or 'an empty cluster'}.",
        *_round(sequence.round),
        "Release every hold, restore the watch, delete what was created, settle, and repeat.",
    ]


def _round(round: list[Op]) -> Iterator[str]:
    deleted: set[str] = set()
    index = 0
    while index < len(round):
        op = round[index]
        index += 1
        match op, round[index : index + 2]:
            case ops.Hold(name, stage), [ops.Create() as made, ops.Await() as wait] if (
                made.name == wait.name == name and wait.stage == stage
            ):
                index += 2
                yield f"{_create(made, deleted)}, and hold it {PLACES[stage]}."
            case ops.Create() as made, _:
                yield f"{_create(made, deleted)}."
            case _:
                yield _sentence(op)
        if isinstance(op, ops.Delete):
            deleted.add(op.name)


def _create(op: ops.Create, deleted: set[str]) -> str:
    return f"Create {op.name}{' again' if op.name in deleted else ''} ({_thing(op)})"


def _thing(op: ops.Create) -> str:
    parts = [TEMPLATES[op.template].description]
    if op.labels == GANG:
        parts.append(f"in a gang of {GANG['gang-size']}")
    if "applicationId" in op.labels:
        parts.append(
            "in a long-lived application" if op.labels == LONG_LIVED else "in the round's application"
        )
    if "queue" in op.labels:
        parts.append(f"for the queue {op.labels['queue']}")
    return ", ".join(parts)


def _sentence(op: Op) -> str:
    match op:
        case ops.Update(name, "Pod", template=template) if template:
            return f"Remove the finalizer or scheduling gate of {name}."
        case ops.Update(name, template=template):
            return (
                f"Make {name} {TEMPLATES[template].description}."
                if template
                else f"Change a label of {name}."
            )
        case ops.Delete(name, force=force):
            return f"Delete {name}{', finalizers and all' if force else ''}."
        case ops.Hold(name, stage):
            return f"The next time that {name} gets there, hold it {PLACES[stage]}."
        case ops.Await(name, stage):
            return f"Wait until {name} is {f'held {PLACES[stage]}' if stage in PLACES else stage}."
        case ops.Release(name):
            return f"Let {name} go on."
        case ops.Fail(name, stage):
            return FAILURES[stage].format(name)
        case ops.DropWatch():
            return "Drop the watch, so that the scheduler hears of no change."
        case ops.Relist():
            return "Let the scheduler list with_all_templates again."
        case ops.Wait(seconds):
            return f"Wait {seconds:g} s."
        case ops.Settle():
            return "Let the scheduler settle."
    raise ValueError(f"the hunt does not generate {op}")
