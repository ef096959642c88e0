"""Wire formats: how a question becomes a body, and a reply an answer. They do no I/O."""
