"""Named operators: their schemas, their kernels, and the choice among those."""
