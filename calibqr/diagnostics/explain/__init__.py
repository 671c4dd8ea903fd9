"""What a model has learned: permutation importance and partial dependence."""
