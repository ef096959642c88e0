"""One module for each scorer, named after it."""
