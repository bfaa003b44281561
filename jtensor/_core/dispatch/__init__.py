"""From an op's arguments to its result: applying kernels, making views and writing."""
