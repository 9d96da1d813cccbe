"""Diagnoses a scheduler in production from its metrics and heap profiles. See docs/diagnose.md."""
