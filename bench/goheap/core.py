"""A core file, as the kernel or `gcore` writes it. See core(5)."""

import os
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import elf
from .memory import File, Thread, WalkError
from .stored import MAX_ADDRESS, FileError, Moment, Stored, opened

CORE = "ET_CORE"
MAX_NOTE_BYTES = 128 << 20  # a thread takes up to 12 KiB
MAX_MAPPED_FILES = 65_536
STATUS_REGISTERS = 112  # the offset in `struct elf_prstatus`
AT_ENTRY = 9
IDENTIFYING_BYTES = 4096  # the start of an executable has its tables and Go's build ID


def is_core(start: bytes) -> bool:
    return start[:4] == elf.MAGIC and start[16:18] == b"\4\0"


def load(path: Path, executables: Sequence[Path] = ()) -> Stored:
    """The first executable that fits is taken, or with none given the one that the core names."""
    with opened(path) as (file, data):
        if elf.header(data).e_type != CORE:
            raise WalkError("it is a program, and not a core file. Give it with --executable")
        segments = elf.segments(data)
        needed = max((each.p_offset + each.p_filesz for each in segments if each.p_filesz), default=0)
        if needed > len(data):
            raise WalkError(f"it is truncated: it has {len(data):,} of its {needed:,} bytes")
        loads = sorted((x for x in segments if x.p_type == "PT_LOAD" and x.p_vaddr < MAX_ADDRESS), key=_start)
        if any(each.p_filesz > each.p_memsz or _end(each) > MAX_ADDRESS for each in loads):
            raise WalkError("it is damaged: a segment does not fit its addresses")
        notes = _notes(data, segments)
        entry, base, named = _executable(notes)
        moment = Moment(
            pid=_process(notes),
            time=min(max(0.0, os.fstat(file.fileno()).st_mtime), 1e10),
            name=Path(named).name,
            base=base,
            mappings=[(each.p_vaddr, _end(each)) for each in loads if each.p_flags & elf.WRITABLE],
            readable=[(each.p_vaddr, _end(each)) for each in loads],
            pieces=[(each.p_vaddr, each.p_filesz, each.p_offset) for each in loads if each.p_filesz],
            threads=[Thread.of(each[STATUS_REGISTERS:]) for each in notes["NT_PRSTATUS"]],
        )
        memory = Stored(file, moment, b"")
        if not executables and not os.path.isfile(named):  # noqa: PTH113
            raise WalkError(f"its program, {named!r}, is not here. Give it with --executable")
    for candidate in executables or [Path(named)]:
        with opened(candidate) as (_, program):
            if _fits(memory, program, entry):
                memory.program = program
                return memory
    raise FileError(f"{path}: {candidate} is not the executable that this core of {moment.name!r} ran")


def _start(segment: Any) -> int:
    return int(segment.p_vaddr)


def _end(segment: Any) -> int:
    return int(segment.p_vaddr + segment.p_memsz)


def _notes(data: File, segments: list[Any]) -> dict[str, list[bytes]]:
    found: dict[str, list[bytes]] = {"NT_PRSTATUS": [], "NT_PRPSINFO": [], "NT_AUXV": [], "NT_FILE": []}
    own = [each for each in segments if each.p_type == "PT_NOTE"]
    if sum(each.p_filesz for each in own) > MAX_NOTE_BYTES:
        raise WalkError(f"its notes are larger than the limit of {MAX_NOTE_BYTES >> 20} MiB")
    for each in own:
        for kind, content in elf.notes(data[each.p_offset : each.p_offset + each.p_filesz], CORE):
            found.get(kind, []).append(content)
    if missing := [kind for kind, contents in found.items() if not contents]:
        raise WalkError(f"it is damaged: it has no note {missing[0]}")
    if any(len(each) < STATUS_REGISTERS + Thread.BYTES for each in found["NT_PRSTATUS"]):
        raise WalkError("it is damaged: a thread has no registers")
    return found


def _process(notes: dict[str, list[bytes]]) -> int:
    return int(elf.parse(elf.structs(CORE).Elf_Prpsinfo, notes["NT_PRPSINFO"][0]).pr_pid)


def _executable(notes: dict[str, list[bytes]]) -> tuple[int, int, str]:
    """Return the program's entry, its start and its path."""
    vector, listing = notes["NT_AUXV"][0], notes["NT_FILE"][0]
    entry = dict(struct.iter_unpack("<QQ", vector[: len(vector) // 16 * 16])).get(AT_ENTRY, 0)
    if int.from_bytes(listing[:8], "little") > MAX_MAPPED_FILES:
        raise WalkError(f"it lists more than the limit of {MAX_MAPPED_FILES:,} mapped files")
    mapped = elf.parse(elf.structs(CORE).Elf_Nt_File, listing)
    files = list(zip(mapped.Elf_Nt_File_Entry, mapped.filename, strict=True))
    name = next((name for each, name in files if each.vm_start <= entry < each.vm_end), None)
    if name is None or (base := min(each.vm_start for each, other in files if other == name)) >= MAX_ADDRESS:
        raise WalkError("it is damaged: it does not say where its program lies")
    return entry, base, name.decode(errors="replace").removesuffix(" (deleted)")


def _fits(memory: Stored, program: File, entry: int) -> bool:
    """A core usually keeps the first page of its program. The entry must fit in any case."""
    base, loads = memory.moment.base, [each for each in elf.segments(program) if each.p_type == "PT_LOAD"]
    if not loads or elf.header(program).e_entry - (loads[0].p_vaddr - loads[0].p_offset) != entry - base:
        return False
    if not any(start == base and size >= IDENTIFYING_BYTES for start, size, _ in memory.moment.pieces):
        return True
    memory.read_into(kept := bytearray(IDENTIFYING_BYTES), base)
    return _without_sections(bytes(kept)) == _without_sections(program[:IDENTIFYING_BYTES])


def _without_sections(start: bytes) -> bytes:
    """Stripping changes only what the header says of sections."""
    return start[:40] + start[48:58] + start[64:]
