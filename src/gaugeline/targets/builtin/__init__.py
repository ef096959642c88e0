"""The built-in providers, each with the code that reads its replies."""
