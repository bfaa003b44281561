"""Kernels, and binding one to its operands' shapes and dtypes."""
