"""The playground: trials of a prompt on a few of a run's cases, and saved versions of prompts."""
