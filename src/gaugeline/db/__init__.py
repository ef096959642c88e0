"""The database: engine, table definitions, migrations, blobs and the cache. It is SQLite or PostgreSQL."""
