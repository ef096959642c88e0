"""The one format in which runs travel between stores."""
