"""Reads the memory of this Python process."""
