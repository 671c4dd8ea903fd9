"""The default method: train networks, and select among their checkpoints."""
