"""Names what holds the memory of a Go program that is not ours: running, or in a core or a snapshot."""
