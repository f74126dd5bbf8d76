"""The evidence from multiple-choice questions: scores, the gain split, and its studies and claims."""
