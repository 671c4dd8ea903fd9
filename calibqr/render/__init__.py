"""Text, plots and HTML: drawing, with no statistics."""
