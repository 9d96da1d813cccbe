"""A YuniKorn-style shim and core. Each keeps its own books, and hears from the other only by message."""
