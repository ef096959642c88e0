"""The typed nouns, and the suite that names them."""
