"""The readers of snapshots and cores, on small files that are made here and then damaged."""

import gzip
import resource
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random

import pytest

from schedleak.bench.goheap import Walker, WalkError, core, snapshot
from schedleak.bench.goheap.memory import Thread
from schedleak.bench.goheap.stored import FileError, Moment, Stored

SAMPLE = Path(__file__).with_name("format-1.snapshot.gz")
PAGE, BASE, ENTRY = 4096, 0x400000, 0x400100
THREAD = Thread(0x7000, ENTRY, [1] * 15)


def random_memory(chance):
    """Return some mappings, and the content of some of their pages."""
    mappings, pages, at = [], {}, 0x10000000
    for _ in range(chance.randint(1, 4)):
        at += PAGE * chance.randint(1, 5)
        mappings.append((at, at := at + PAGE * chance.randint(1, 6)))
        pages |= {x: chance.randbytes(PAGE) for x in range(*mappings[-1], PAGE) if chance.random() < 0.6}
    return mappings, pages


def stored(mappings, pages):
    with tempfile.TemporaryFile() as file:
        file.write(b"".join(pages.values()))
        file.flush()
        pieces = [(address, PAGE, PAGE * number) for number, address in enumerate(pages)]
        where = {"mappings": mappings, "readable": mappings, "pieces": pieces}
        return Stored(
            file, Moment(pid=7, time=1e9, name="app", base=BASE, threads=[THREAD], **where), program()
        )


def elf(kind, segments, rest=b""):
    header = (
        b"\x7fELF\2\1\1"
        + bytes(9)
        + struct.pack("<HHIQQQIHHHHHH", kind, 62, 1, ENTRY, 64, 0, 0, 64, 56, len(segments), 64, 0, 0)
    )
    return header + b"".join(struct.pack("<IIQQQQQQ", *each, PAGE) for each in segments) + rest


def program():
    return elf(2, [(1, 5, 0, BASE, BASE, PAGE, PAGE)]).ljust(PAGE, b"\0")


def core_file(mappings, pages):
    def note(kind, content):
        return (
            struct.pack("<III", 5, len(content), kind) + b"CORE\0\0\0\0" + content + bytes(-len(content) % 4)
        )

    registers = struct.pack("<27q", *THREAD.others, 0, THREAD.pc, 0, 0, THREAD.sp, *[0] * 7)
    notes = note(1, bytes(112) + registers + bytes(8)) + note(
        3, bytes(24) + struct.pack("<I", 7) + bytes(108)
    )
    notes += note(6, struct.pack("<4Q", 9, ENTRY, 0, 0))
    notes += note(0x46494C45, struct.pack("<5Q", 1, PAGE, BASE, BASE + PAGE, 0) + b"/absent/app\0")
    contents = [b"".join(pages.get(x, bytes(PAGE)) for x in range(*each, PAGE)) for each in mappings]
    at = 64 + 56 * (len(mappings) + 1)
    segments, at = [(4, 4, at, 0, 0, len(notes), 0)], at + len(notes)
    for (start, end), content in zip(mappings, contents, strict=True):
        segments.append((1, 6, at, start, 0, len(content), end - start))
        at += len(content)
    return elf(4, segments, notes + b"".join(contents))


def written(kind, folder, mappings, pages):
    """Return a file, and a function that loads it."""
    (folder / "app").write_bytes(program())
    if kind == "core":
        (folder / kind).write_bytes(core_file(mappings, pages))
        return folder / kind, lambda: core.load(folder / kind, [folder / "app"])
    snapshot.save(stored(mappings, pages), folder / kind)
    return folder / kind, lambda: snapshot.load(folder / kind)


def assert_has(memory, mappings, pages, chance):
    assert (memory.writable(), memory.threads(), memory.moment.pid) == (mappings, [THREAD], 7)
    assert (memory.executable()[0][:], memory.executable()[1]) == (program(), BASE)
    for start, end in mappings:
        whole = b"".join(pages.get(at, bytes(PAGE)) for at in range(start, end, PAGE))
        for _ in range(20):
            first, last = sorted(chance.sample(range(end - start + 1), 2))
            memory.read_into(found := bytearray(b"?" * (last - first)), start + first)
            assert found == whole[first:last]
        for outside in (start - 8, end - 4, -8, 2**63 + 7):
            with pytest.raises(OSError, match="has nothing at"):
                memory.words(outside, 1)


@pytest.mark.parametrize("kind", ["snapshot", "core"])
def test_what_was_written_is_read_and_nothing_else(tmp_path, kind):
    for chance in map(Random, range(30)):
        made = random_memory(chance)
        assert_has(written(kind, tmp_path, *made)[1](), *made, chance)


def test_a_snapshot_of_format_1_opens_whole(tmp_path):

    (tmp_path / "heap").write_bytes(gzip.decompress(SAMPLE.read_bytes()))
    pages = {0x1000: b"\1" * PAGE, 0x3000: b"\3" * PAGE}
    assert_has(snapshot.load(tmp_path / "heap"), [(0x1000, 0x4000)], pages, Random(0))


def damage(kind, folder):
    """Run by itself, under a cap on memory. Any error but the two that name a cause ends it."""
    cap = int(Path("/proc/self/statm").read_text().split()[0]) * PAGE + (256 << 20)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
    refused = 0
    for chance in map(Random, range(600)):
        path, load = written(kind, folder, *random_memory(chance))
        data = bytearray(whole := path.read_bytes())
        at = chance.randrange(900 if chance.random() < 0.9 else len(data))
        how = chance.choice(["cut", "byte", "huge", "digits"])
        if how == "cut":
            del data[chance.choice([at, chance.randrange(len(data))]) :]
        else:
            new = {
                "byte": chance.randbytes(1),
                "huge": b"\xff" * chance.choice([2, 4, 7, 8]),
                "digits": b"9" * 12,
            }[how]
            data[at : at + len(new)] = new
        path.write_bytes(data)
        try:
            memory = load()
        except FileError as error:
            assert str(error).startswith(f"{path}: ")
            refused += 1
        else:
            assert data == whole or (kind == "core" and how != "cut")  # only a snapshot has a checksum
            with pytest.raises(WalkError):
                Walker(memory)
    assert refused > 200


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("kind", ["snapshot", "core"])
def test_a_damaged_file_is_refused_by_name_within_a_cap_on_memory(tmp_path, kind):
    done = subprocess.run([sys.executable, __file__, kind, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


def test_a_newer_format_and_a_missing_program_are_named(tmp_path, monkeypatch):
    made = random_memory(Random(0))
    with monkeypatch.context() as patch:
        patch.setattr(snapshot, "FORMAT", 2)
        _, load = written("snapshot", tmp_path, *made)
    with pytest.raises(FileError, match="of format 2, and only 1 is known"):
        load()
    with pytest.raises(FileError, match="'/absent/app', is not here"):
        core.load(written("core", tmp_path, *made)[0])


if __name__ == "__main__":
    damage(sys.argv[1], Path(sys.argv[2]))
