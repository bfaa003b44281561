"""The classes of `jtensor.optim.lr_scheduler`. Their attribute names are the keys of PyTorch's checkpoints."""
