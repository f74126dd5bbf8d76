"""What studies share: scoring trials, controls, the gain split and the verdict."""
