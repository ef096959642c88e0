"""Code that knows nothing of the product: text, statistics and tabular files."""
