"""Files that a build sees in place of the user's, or beside them."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path

# Go's cover tool takes no notice of an overlay, and would silently read the original.
_TOOL_WRAPPER = """\
case $1 in */cover)
    for word; do
        shift
        if [ -f {root}"$word" ]; then word={root}$word; fi
        set -- "$@" "$word"
    done
esac
exec "$@"
"""


def flags(files: Mapping[Path, str], scratch: Path) -> list[str]:
    """Write the files in `scratch`, and return the flags with which go takes them."""
    root, listing, wrapper = scratch / "overlay", scratch / "overlay.json", scratch / "tool.sh"
    copies = {path: root / path.relative_to(path.anchor) for path in files}
    for path, copy in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(files[path], encoding="utf-8")
    listing.write_text(json.dumps({"Replace": {str(path): str(copy) for path, copy in copies.items()}}))
    wrapper.write_text(_TOOL_WRAPPER.format(root=shlex.quote(str(root))))
    return [f"-overlay={listing}", f'-toolexec=/bin/sh "{wrapper}"']
