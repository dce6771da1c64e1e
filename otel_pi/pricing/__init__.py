"""Find a price for a model whose calls carry none."""
