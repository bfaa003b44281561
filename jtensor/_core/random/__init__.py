"""Generators and their streams."""
