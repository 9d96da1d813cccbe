"""The search on a real scheduler, whose test for growth is a walk of its heap."""
