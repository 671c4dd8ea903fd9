"""The default method: quantile networks, and the choice among their checkpoints."""
