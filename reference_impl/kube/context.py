"""Go's cancellable contexts, as far as they hold memory."""


class Context:
    __slots__ = ("children", "parent")

    def __init__(self, parent: "Context | None" = None) -> None:
        self.parent = parent
        self.children: set[Context] = set()  # each stays until it is cancelled
        if parent:
            parent.children.add(self)

    def cancel(self) -> None:
        if self.parent:
            self.parent.children.discard(self)
