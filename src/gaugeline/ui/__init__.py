"""What the features' interfaces share: the page shell, terminal output and translation."""
