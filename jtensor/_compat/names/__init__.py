"""Names that libraries take from PyTorch, and that have no place in jtensor's own modules."""
