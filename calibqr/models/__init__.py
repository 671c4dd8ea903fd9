"""The methods. Each turns rows into a quantile function."""
