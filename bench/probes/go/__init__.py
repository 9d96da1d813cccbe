"""Reads the memory of a Go program, from outside its process."""
