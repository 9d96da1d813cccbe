"""Scores the hunt on a real scheduler with planted leaks, beside a search that has no guidance."""
