"""Archives: the ZIP format in which runs and datasets move between stores."""
