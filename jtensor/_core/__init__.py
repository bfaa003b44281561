"""Mutable tensors over immutable nodes: storage, views, writes and the tape."""
