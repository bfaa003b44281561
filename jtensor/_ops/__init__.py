"""The ops, one family to a file. `tools/bind_ops.py` binds each module's `__all__` as functions and methods."""
