"""Reading and writing tables in users' files: CSV, JSON, YAML, workbooks and Parquet."""
