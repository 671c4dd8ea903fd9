"""The user's frames: columns, levels, dates, weights and groups, and the split of the rows."""
