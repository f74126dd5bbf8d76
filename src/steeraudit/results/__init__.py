"""Finished runs: opening, pooling, comparing and gating them. Nothing here imports torch."""
