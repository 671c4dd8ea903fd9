"""The quantile function, and its metrics, selection, bounds and Pareto fronts, in numpy."""
