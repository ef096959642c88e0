"""The pages of `traces`."""
