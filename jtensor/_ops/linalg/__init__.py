"""Products beyond matmul, norms, factorizations and what is computed from them."""
