"""Production traces: ingest, search, masking, scoring, and backflow into datasets."""
