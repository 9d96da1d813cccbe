"""Scores the Go probe on a scheduler whose plugin has leaks and sound growth planted in it."""
