"""Learning a formula's design from training rows, to turn any rows into features and a response."""
