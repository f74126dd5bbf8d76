"""Finished runs: opening, pooling and gating them. Nothing here imports torch."""
