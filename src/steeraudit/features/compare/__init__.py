"""`compare`: several steers on the same test pairs, in one table."""
