"""One stored record of held-out scores, and every kind of interval that is read from it."""
