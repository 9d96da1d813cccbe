"""Finds the commit that brought a leak in, by measuring a scheduler at a few of its revisions."""
