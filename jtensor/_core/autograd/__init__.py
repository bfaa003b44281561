"""The tape: recording `grad_fn`s, and walking them backward."""
