"""The insides of Go's maps, lists and `sync.Map`s."""

from collections.abc import Iterator

from .descriptors import Type
from .memory import WORD
from .runtime import Copy

SAME_SIZE_GROWTH = 8  # in the flags of a map before Go 1.24


class Containers:
    """Positions are words, which are indexes into the copy, unless they are called addresses.

    A stale word can lend an object the wrong type, so no length or link in a container is trusted.
    """

    def __init__(self, copy: Copy) -> None:
        self.base, self._heap_words = copy.base, copy.heap_words
        self.words = memoryview(copy.words)  # type: ignore[arg-type]
        self.bytes = self.words.cast("B")[: copy.heap_words * WORD]

    def follow(self, word: int) -> int:
        """Return the word that a word points at, or 0 if that is not in the heap."""
        offset = self.words[word] - self.base
        return offset // WORD if 0 < offset < len(self.bytes) else 0

    def map_groups(self, header: int, group: Type) -> Iterator[tuple[int, int]]:
        """Yield the first word and the length of each array of groups that a map has."""
        arrays = self.swiss_groups(header) if "slots" in group.fields else self._buckets(header, group)
        return ((first, count) for first, count in arrays if self._fits(first, count * group.words))

    def _fits(self, first: int, words: int) -> bool:
        return 0 < first < first + words <= self._heap_words

    def _buckets(self, header: int, group: Type) -> Iterator[tuple[int, int]]:
        overflows: set[int] = set()
        flags, log_buckets = self.words[header + 1].to_bytes(WORD, "little", signed=True)[:2]
        old_count = 1 << log_buckets >> (0 if flags & SAME_SIZE_GROWTH else 1)
        for first, count in (
            (self.follow(header + 2), 1 << log_buckets),
            (self.follow(header + 3), old_count),
        ):
            if self._fits(first, count * group.words):
                yield first, count
                for bucket in range(first, first + count * group.words, group.words):
                    while (bucket := self.follow(bucket + group.words - 1)) and bucket not in overflows:
                        overflows.add(bucket)
                        yield bucket, 1

    def swiss_groups(self, header: int) -> Iterator[tuple[int, int]]:
        """From Go 1.24 a map has one group, or a directory of tables that may repeat."""
        directory, length = self.follow(header + 2), self.words[header + 3]
        if directory and not length:
            yield directory, 1
        is_directory = length.bit_count() == 1 and self._fits(directory, length)
        for table in dict.fromkeys(map(self.follow, range(directory, directory + length * is_directory))):
            if table and (groups := self.follow(table + 2)):
                yield groups, self.words[table + 3] + 1

    def list_elements(self, start: int, kind: Type) -> Iterator[int]:
        element = start
        for _ in range(min(self.words[start + kind.field("len").offset // WORD], self._heap_words)):
            if (element := self.follow(element)) in (0, start):
                return
            yield element

    def sync_map(self, start: int, kind: Type) -> tuple[int, Type] | None:
        """Before Go 1.24, return the header and type of the plain map that has all of a `sync.Map`'s keys."""
        if "dirty" not in kind.fields:
            return None
        dirty = kind.field("dirty")
        header = self.follow(start + dirty.offset // WORD)
        read_only = self.follow(start + kind.field("read").offset // WORD)
        return header or (read_only and self.follow(read_only)), dirty.type

    def trie_entries(self, start: int, kind: Type) -> Iterator[int]:
        """From Go 1.24, yield the word of each key of a `sync.Map`. Its value follows it."""
        root = kind.field("root")
        branch = root.type.field_list[0][1].type.element.element
        children = branch.field("children")
        first_child = children.offset // WORD
        pending, seen = [self.follow(start + root.offset // WORD)], {0}
        while pending:
            if (node := pending.pop()) in seen:
                continue
            seen.add(node)
            if self.words[node] & 0xFF:  # an entry: this flag, the next with the same hash, a key and a value
                yield node + 2
                pending.append(self.follow(node + 1))
            else:
                pending += map(
                    self.follow, range(node + first_child, node + first_child + children.type.words)
                )
