"""Reading, pooling and gating finished runs. Nothing here needs torch."""
