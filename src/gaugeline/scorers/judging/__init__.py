"""What the judge scorers are made of: rubrics, prompts, parsing of replies, and voting."""
