"""A typed walk of the heap of a Go process, from outside it. docs/verdict.md describes the method.

memory, live                                 the bytes that it is handed, and those of our own child
capture, tracing                             a copy of any other process
stored, snapshot, core, elf                  such a copy in a file
executable, functions, descriptors, names    what the executable says
runtime, spans, specials, shelf              a copy of the heap, with what the runtime knows about it
objects, goroutines, pools, graph            which objects are live
missed                                       whether the collector agrees
paths, containers, typed, bulk, untyped      a name for each object, and the containers' lengths
components, roots, walker                    where those names start
keys                                         what is in a container, as text
surroundings, code                           what may limit it, in the heap and in the code that adds to it
"""

from .executable import KNOWN_GO_MINORS
from .live import LiveMemory
from .memory import Memory, WalkError
from .walker import Container, Live, Walk, Walker

__all__ = ["KNOWN_GO_MINORS", "Container", "Live", "LiveMemory", "Memory", "Walk", "WalkError", "Walker"]
