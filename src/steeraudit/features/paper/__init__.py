"""Replicating the paper: its other studies, ITI, people's ratings, and its published tables."""
