"""From features to the ensemble's inputs, and the simple model that the ensemble corrects."""
