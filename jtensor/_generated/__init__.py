"""The bindings that tools/bind_ops.py writes."""
