"""The ops behind `nn.functional`, one family to a file."""
