"""The built-in connectors. They register in the same way as plug-ins."""
