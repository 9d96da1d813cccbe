"""Nightly runs: a suite is measured, judged against a history, and added to it."""
