"""Check a suite, call its targets, score and store the answers, and move runs between stores. Nothing here gates."""
