"""Sorting, searching and finding unique values."""
