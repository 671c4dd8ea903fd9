"""The default network: a batched ensemble whose quantiles cannot cross."""
