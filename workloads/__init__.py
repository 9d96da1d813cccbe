"""Operations, traffic, hazards, and readers for users' files."""
