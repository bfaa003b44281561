"""Sparse tensors. Their structure is worked out on the host; their values are dense tensors, on any device."""
