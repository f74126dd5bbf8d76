"""The evidence from lettered questions: scores, the gain split and its verdict."""
