"""Searches for sequences of operations that leak, and shrinks each to a short workload file."""
