"""Confidence intervals, null intervals and tests, on arrays."""
