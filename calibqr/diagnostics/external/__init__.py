"""Predictions that were made elsewhere: reading them, and checking them."""
