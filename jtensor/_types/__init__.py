"""Plain descriptions of tensors: dtypes, sizes, devices and layouts."""
