"""Ops that are mostly used as methods and operators of Tensor."""
