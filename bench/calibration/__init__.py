"""Measures how often the verdict is wrong, on generated cases with known truth, beside four other tools."""
