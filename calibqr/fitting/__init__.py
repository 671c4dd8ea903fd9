"""The stages from a data frame to an audited model."""
