"""The pages of `auth`."""
