"""Converting a promptfoo config into a suite."""
