"""Models as judges: rubrics, prompts, reading replies, and votes."""
