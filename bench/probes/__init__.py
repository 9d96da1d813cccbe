"""Ways to read memory and to say who allocated it and who holds it."""
