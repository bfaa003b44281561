"""The classes of `jtensor.distributions.transforms`."""
