"""Remembers answers about nodes, so that a wave of like pods does not work each one out again."""

from typing import Any


class NodeMemo:
    """It changes no result. Upstream has none, and spreads the same work over many cores."""

    def __init__(self) -> None:
        # For each topic, the last question and its answers by node. An answer leaves when its node, the
        # node's pods or its nominees change, or when another question is asked.
        self._topics: dict[str, tuple[object, dict[str, Any]]] = {}

    def answers(self, topic: str, question: object) -> dict[str, Any]:
        """Return the answers that still hold. The caller adds those that it works out."""
        if topic not in self._topics or self._topics[topic][0] != question:
            self._topics[topic] = question, {}
        return self._topics[topic][1]

    def forget(self, node: str) -> None:
        for _, answers in self._topics.values():
            if node in answers:
                del answers[node]
                if not answers:
                    answers.clear()  # a dict keeps its largest table until it is cleared

    def clear(self) -> None:
        self._topics.clear()
