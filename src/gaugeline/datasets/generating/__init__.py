"""New cases: hard variants of old ones, and first ones from documents."""
