"""The two passes over a subject: one for its verdict, and one to explain its growth."""
