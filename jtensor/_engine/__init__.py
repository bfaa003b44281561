"""Recording and running graphs of pure JAX functions. Nothing here knows about tensors."""
