"""A run on disk: its store, lock, tables and formats."""
