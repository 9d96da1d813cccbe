"""Turns what an operator has, in files or on servers, into series and heap snapshots."""
