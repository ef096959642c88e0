"""Production traces: reading what applications report, and making cases of it."""
