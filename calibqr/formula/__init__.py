"""R's formula syntax: tokens, terms, expressions and bases. It knows nothing about fitting."""
