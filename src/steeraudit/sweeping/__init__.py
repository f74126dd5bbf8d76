"""Sweep: a search of layers and doses on validation data, then one audit of the choice."""
