"""Charts of the tables that the diagnostics give."""
