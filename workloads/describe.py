"""Says in plain steps what a workload does, for the reader of a report.

A short round is told operation by operation. In a long one, objects that go through the same operations
form a group, and the story is told of the first of each group.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import Any

from . import ops, wording
from .ops import Manifest, Op, Workload

MAX_OPS_TOLD_IN_FULL = 25
MIN_RUN_MERGED = 4  # like operations in a row, which are one step even in a short round
MAX_STEPS = 30
MAX_MANIFESTS = 12
MAX_GROUPS_IN_SETUP = 8

PLACES = {
    "filter": "in Filter",
    "preempt": "in preemption, once its victims are found",
    "reserve": "in Reserve",
    "permit": "at Permit",
    "prebind-preflight": "in PreBindPreFlight",
    "prebind": "in PreBind",
    "bind": "in Bind",
    "allocation-reply": "while the core's reply is on its way",
    "write": "before the scheduler's next write to it",
    "reply": "once the scheduler's next write to it has taken effect",
}
FAILURES = {
    "filter": "Let Filter reject {} on every node",
    "preempt": "Make the preemption for {} fail",
    "reserve": "Make Reserve fail for {}",
    "permit": "Reject {} at Permit",
    "prebind-preflight": "Make PreBindPreFlight fail for {}",
    "prebind": "Make PreBind fail for {}",
    "bind": "Make Bind fail for {}",
    "allocation-reply": "Deliver the reply for {}, and make its binding fail",
    "write": "Make the write to {} fail",
    "reply": "Tell the scheduler that its write to {} has failed",
}
_ON_A_STAGE = ops.Hold | ops.Await | ops.Release | ops.Fail


@dataclass
class _Step:
    """Like operations on the objects of one group."""

    ops: list[Any]
    group: Hashable = None
    phase: int = 0  # barriers before it
    name: str = ""  # of the object that stands for the group
    singly: bool = False  # it is part of a race, which reads best when told of one object
    again: bool = False  # the round has created the object before


def steps(workload: Workload) -> list[str]:
    """Return the set-up, one round and the harness's ending of it, as sentences."""
    setup = _group(workload, [op for op in workload.setup if isinstance(op, ops.Write)], MAX_GROUPS_IN_SETUP)
    made = [_created(workload, step) for step in setup if isinstance(step.ops[0], ops.Create)]
    if len(made) > MAX_GROUPS_IN_SETUP:
        made[MAX_GROUPS_IN_SETUP:] = ["other objects"]
    changes = _tell(workload, [step for step in setup if not isinstance(step.ops[0], ops.Create)])
    return [
        f"Start with {wording.series(made) or 'an empty cluster'}.",
        *(["Run two replicas of the scheduler, and measure the one that stands by."] * workload.standby),
        *(f"Before the first round, {_lower(change)}." for change in changes),
        *(f"{sentence}." for sentence in _tell(workload, _group(workload, workload.round))),
        "Release every hold, delete what the round created, let the scheduler settle, and repeat the round.",
    ]


def manifests(workload: Workload) -> list[Manifest]:
    """Return the objects that the steps name, as they are first created. `{round}` is left in them."""
    steps = [*_group(workload, workload.setup, MAX_GROUPS_IN_SETUP), *_group(workload, workload.round)]
    found = []
    for op in (step.ops[0] for step in steps):
        if isinstance(op, ops.Create) or (isinstance(op, ops.Update) and op.template and not op.resize):
            template = workload.templates[op.template]
            namespace, _, name = op.name.rpartition("/")
            metadata: Manifest = {"name": name} | ({"namespace": namespace} if namespace else {})
            metadata |= template.get("metadata") or {}
            if op.labels:
                metadata["labels"] = (metadata.get("labels") or {}) | op.labels
            head = {"apiVersion": "v1", "kind": template["kind"], "metadata": metadata}
            found.append(head | template | {"metadata": metadata})
    return found[:MAX_MANIFESTS]


def operation(op: Op) -> str:
    """Return an operation in a few words, by which its line can be found: `await web at filter`."""
    words = [str(op.__struct_config__.tag)]
    if (kind := getattr(op, "kind", "Pod")) != "Pod":
        words.append(kind)
    if name := getattr(op, "name", ""):
        words.append(name)
    if isinstance(op, _ON_A_STAGE):
        words.append(f"at {op.stage}" if op.stage in PLACES else op.stage)
    return " ".join(words)


def _group(workload: Workload, sequence: list[Any], in_full: int = MAX_OPS_TOLD_IN_FULL) -> list[_Step]:
    """Return the steps in the order of their first operations."""
    keyed = list(_single_steps(workload, sequence))
    if len(sequence) <= in_full:
        runs = ([step for _, step in run] for _, run in groupby(keyed, key=itemgetter(0)))
        return [step for run in runs for step in ([_merged(run)] if len(run) >= MIN_RUN_MERGED else run)]
    alike: dict[Hashable, list[_Step]] = defaultdict(list)
    names: dict[Hashable, str] = {}
    for key, step in keyed:
        if step.group:  # in each phase, the same object stands for its group throughout
            step.name = names.setdefault((step.phase, step.group), step.name)
        alike[key].append(step)
    steps = [_merged(each) for each in alike.values()]
    races = {len(step.ops) for step in steps if getattr(step.ops[0], "hazard", False)}
    for step in steps:
        step.singly |= len(step.ops) in races and not isinstance(step.ops[0], ops.Update)  # one for each race
    return steps


def _merged(steps: list[_Step]) -> _Step:
    return replace(steps[0], ops=[step.ops[0] for step in steps])


def _single_steps(workload: Workload, sequence: list[Any]) -> Iterator[tuple[Hashable, _Step]]:
    """Yield a step for each operation, with a key that is the same for those that can be told as one."""
    stories: dict[tuple[str, str], list[Any]] = defaultdict(list)  # the operations on each object
    for op in sequence:
        if subject := _subject(workload, op):
            stories[subject].append(op)
    groups = {subject: _likeness(workload, story) for subject, story in stories.items()}
    told: Counter[tuple[str, str]] = Counter()
    created: set[tuple[str, str]] = set()
    held: set[str] = set()
    barriers = 0
    key: Hashable = None  # of the last operation on an object
    for op in sequence:
        barriers += isinstance(op, ops.Barrier)
        if not (subject := _subject(workload, op)):
            yield (_shape(op), key), _Step([op])
            continue
        group, singly = groups[subject]
        # An update of a lasting object is traffic, unless it comes while a pod is being held.
        key = (barriers, group, told[subject]) if group else (barriers, subject[0], _shape(op), bool(held))
        yield key, _Step([op], group, barriers, op.name, singly, again=subject in created)
        told[subject] += 1
        if isinstance(op, ops.Create):
            created.add(subject)
        elif isinstance(op, ops.Hold):
            held.add(op.name)
        elif isinstance(op, ops.Release | ops.Fail):
            held.discard(op.name)


def _subject(workload: Workload, op: Op) -> tuple[str, str] | None:
    if isinstance(op, ops.Write):
        return workload.kind(op), op.name
    return (op.kind, op.name) if isinstance(op, _ON_A_STAGE | ops.Until) else None


def _shape(op: Op) -> Hashable:
    if isinstance(op, ops.Background | ops.Repeat | ops.Barrier):
        return id(op)
    return type(op), getattr(op, "stage", ""), bool(getattr(op, "template", "")), getattr(op, "hazard", False)


def _likeness(workload: Workload, story: list[Any]) -> tuple[Hashable, bool]:
    """Return what the objects of one group share, and whether they are held or awaited.

    An object that is only ever updated has no group.
    """
    if all(isinstance(op, ops.Update) for op in story):
        return None, False
    shapes = tuple(map(_shape, story))
    if any(isinstance(op, _ON_A_STAGE | ops.Until) for op in story):
        return shapes, True
    made = [op for op in story[:1] if isinstance(op, ops.Create)]
    features = [tuple(wording.features(workload.templates[op.template], op.labels)) for op in made]
    return (workload.kind(story[0]), shapes, *features), False


def _tell(workload: Workload, steps: list[_Step]) -> list[str]:
    """Where there are too many steps, those around the first hazard are the ones to keep."""
    steps = [step for step in steps if not isinstance(step.ops[0], ops.Wait) or _seconds(step)]
    hazard = next((index for index, step in enumerate(steps) if getattr(step.ops[0], "hazard", False)), 0)
    start = max(0, min(hazard - MAX_STEPS // 3, len(steps) - MAX_STEPS))
    before, kept, after = steps[:start], steps[start : start + MAX_STEPS], steps[start + MAX_STEPS :]
    return [*_left_out(before), *_sentences(workload, kept), *_left_out(after)]


def _left_out(steps: list[_Step]) -> list[str]:
    return [f"Carry out {sum(len(step.ops) for step in steps):,} other operations"] if steps else []


def _sentences(workload: Workload, steps: list[_Step]) -> Iterator[str]:
    while steps:
        match [step.ops[0] for step in steps[:3]]:
            case [ops.Hold(name, stage), ops.Create() as made, ops.Await() as wait] if (
                made.name == wait.name == name and wait.stage == stage
            ):
                yield f"{_sentence(workload, steps[1])}, and hold it {PLACES[stage]}{_hazard(wait)}"
                steps = steps[3:]
            case [ops.Settle(), ops.Settle(), *_]:
                steps = steps[1:]
            case _:
                yield _sentence(workload, steps[0])
                steps = steps[1:]


def _sentence(workload: Workload, step: _Step) -> str:
    op, count = step.ops[0], len(step.ops)
    who = step.name
    if count > 1 and step.group and not step.singly:
        who += f" and the {count - 1:,} like it"
    match op:
        case ops.Create() if step.again:
            details = wording.shared([(workload.templates[each.template], each.labels) for each in step.ops])
            return f"Create {who} again" + (f" ({details})" if details else "")
        case ops.Create():
            return f"Create {_created(workload, step)}"
        case ops.Update():
            return _update(workload, step, who)
        case ops.Delete(force=force):
            return f"Delete {who}{', finalizers and all' if force else ''}"
        case ops.Hold(stage=stage):
            return f"The next time that {who} gets there, hold it {PLACES[stage]}"
        case ops.Await(stage="attempted"):
            return f"Wait until the scheduler has tried {who}{_hazard(op)}"
        case ops.Await(stage=stage):
            return f"Wait until {who} is {f'held {PLACES[stage]}' if stage in PLACES else stage}{_hazard(op)}"
        case ops.Until():
            return f"Wait until {wording.noun(op.kind)} {who} {_state(op)}{_hazard(op)}"
        case ops.Release():
            return f"Let {who} go on"
        case ops.Fail(stage=stage):
            return FAILURES[stage].format(who)
        case ops.DropWatch():
            return "Drop the watch, so that the scheduler hears of no change"
        case ops.Relist():
            return "Let the scheduler list everything again"
        case ops.Wait() if count > 1 and not step.singly:
            return f"Wait {count:,} times in the round, for {_seconds(step):g} s in all"
        case ops.Wait(seconds):
            return f"Wait {seconds:g} s"
        case ops.Barrier(namespace, pods, stage):
            return f"Wait for {wording.counted(pods, 'Pod')} of the namespace {namespace} to be {stage}"
        case ops.Background(seconds, writes):
            return f"Beside what follows, make one write every {seconds:g} s: {_nested(workload, writes)}"
        case ops.Repeat(seconds, body):
            return f"Repeat for {seconds:g} s: {_nested(workload, body)}"
    return "Let the scheduler settle"


def _created(workload: Workload, step: _Step) -> str:
    op, count = step.ops[0], len(step.ops)
    kind = workload.kind(op)
    made = {(each.template, *sorted(each.labels)): each for each in step.ops}.values()
    details = wording.shared([(workload.templates[each.template], each.labels) for each in made])
    if count > 1 and not step.singly:
        return f"{wording.counted(count, kind)} such as {step.name}" + (f" ({details})" if details else "")
    notes = "; ".join(
        filter(None, [details, f"one of {count:,} that are treated alike" if count > 1 else ""])
    )
    noun = wording.noun(kind)
    name = step.name if step.name.startswith(f"{noun}-") else f"{noun} {step.name}"
    return name + (f" ({notes})" if notes else "")


def _update(workload: Workload, step: _Step, who: str) -> str:
    op, count = step.ops[0], len(step.ops)
    if count > 1 and not step.group:
        what = "updates" if op.template else "label changes"
        return f"Make {count:,} {what} to {wording.plural(op.kind)} such as {step.name}"
    if not op.template:
        return f"Change a label of {who}"
    details = wording.shared([(workload.templates[op.template], op.labels)])
    return f"{'Resize' if op.resize else 'Update'} {who} to the template {op.template}" + (
        f" ({details})" if details else ""
    )


def _nested(workload: Workload, sequence: list[Any]) -> str:
    return "; ".join(map(_lower, _tell(workload, _group(workload, sequence, in_full=4))))


def _state(op: ops.Until) -> str:
    if not (what := op.field or op.condition):
        return "is gone" if op.gone else "exists"
    return f"{'no longer ' * op.gone}has {what}" + ("" if op.value is None else f" {op.value}")


def _hazard(op: ops.Await | ops.Until) -> str:
    return ": this is the hazard" if op.hazard else ""


def _seconds(step: _Step) -> float:
    return float(round(sum(op.seconds for op in step.ops), 6))


def _lower(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]
