"""What every trace reader returns."""

from msgspec import Struct

from ..ops import Manifest


class Node(Struct, frozen=True):
    name: str
    manifest: Manifest
    labels: dict[str, str] = {}  # kept apart, so that nodes that differ only in them share a template


class Pod(Struct, frozen=True):
    name: str
    manifest: Manifest
    life: tuple[int, int] | None = None  # seconds of its creation and deletion; a snapshot has none
    ran: bool = True  # False if it was deleted while it still waited for a node
