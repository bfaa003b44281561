"""Sizes that are symbols, and the classes of shapes that they stand for."""
