"""`repair`: a search for a vector that follows meaning."""
