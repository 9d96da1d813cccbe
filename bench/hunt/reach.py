"""Says what a hunt on a real target did and did not exercise, so that "nothing found" means something."""

from collections import defaultdict
from collections.abc import Iterator

from schedleak.reports import units
from schedleak.reports.record import Finding

from ..goheap.coverage import merge
from .messages import Reach


def add(total: Reach, more: Reach) -> None:
    merge(total.code, more.code)
    total.moves |= {word: worked or total.moves.get(word, False) for word, worked in more.moves.items()}
    total.left_out |= more.left_out
    total.upstream |= more.upstream
    total.turned_over = sorted({*total.turned_over, *more.turned_over})
    total.planned = max(total.planned, more.planned)
    total.repeats += more.repeats


def swept(reach: Reach, tried: int) -> str:
    own, whole = reach.planned
    repeats = f" Of all these, {reach.repeats:,} repeat a fault, and were skipped." if reach.repeats else ""
    if tried >= whole:
        return f"That is the whole sweep, and {tried - whole:,} drawn at random.{repeats}"
    first = f"its first {own:,}, which matter most, were {'all' if tried >= own else 'not all'} tried"
    return f"The sweep has {whole:,}; {first}.{repeats}"


def unswept(reach: Reach, tried: int) -> Iterator[Finding]:
    """A user's build cannot pass before its own pods have met each failure."""
    if 0 < tried < (own := reach.planned[0]):
        message = f"The hunt ended after {tried:,} of the {own:,} sequences that matter most. Raise --budget."
        yield Finding(kind="inconclusive", run=None, message=message)


def notes(reach: Reach, listing: str) -> list[str]:
    """`listing` is where `unreached_functions` is saved."""
    found = [
        f"{path} is {units.known(names)}. It occurs with your plugins off too, so it is no finding here."
        for path, names in reach.upstream.items()
    ]
    if blocks := "".join(reach.code.values()):
        entered = sum("1" in each for each in reach.code.values())
        found.append(
            f"Reached {blocks.count('1') / len(blocks):.0%} of the scheduler's {len(blocks):,} blocks of"
            f" code, and {entered:,} of its {len(reach.code):,} functions. {listing} lists the others."
        )
    elif reach.moves:
        found.append(
            "The code reached is unknown: only a scheduler that schedleak builds has coverage counters."
        )
    if idle := sorted(word for word, worked in reach.moves.items() if not worked):
        found.append(f"Tried, but never with any effect: {units.series(idle)}.")
    by_reason = defaultdict(list)
    for word, reason in reach.left_out.items():
        by_reason[reason].append(word)
    return found + [f"Not tried: {units.series(words)} ({reason})." for reason, words in by_reason.items()]


def unreached_functions(reach: Reach) -> str:
    """Return a text with each file's share of blocks reached, and under it the functions never entered."""
    files: dict[str, dict[str, str]] = defaultdict(dict)
    for function, blocks in reach.code.items():
        file, _, rest = function.partition(":")
        files[file][rest] = blocks
    lines = []
    for file, functions in sorted(files.items()):
        blocks = "".join(functions.values())
        lines.append(f"{file}: {blocks.count('1'):,} of {len(blocks):,} blocks")
        lines += [f"    line {name}" for name, own in functions.items() if "1" not in own]
    return "".join(f"{line}\n" for line in lines)
