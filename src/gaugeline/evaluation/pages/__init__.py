"""The pages of `evaluation`."""
