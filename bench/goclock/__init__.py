"""Moves the wall clock and the monotonic clock of a running Go program, with no change to its binary."""

from .clock import GoClock, is_asleep, machine_refusal

__all__ = ["GoClock", "is_asleep", "machine_refusal"]
