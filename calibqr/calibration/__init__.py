"""What follows from a quantile function: scores, selection, bounds and intervals."""
