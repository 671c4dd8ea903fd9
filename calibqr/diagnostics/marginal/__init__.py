"""Average marginal effects on the quantiles, with standard errors."""
