"""Marking text as ours, where a summary may otherwise hold the user's in the same place."""


class Public(str):
    """Text that quotes nothing of the user's, and so may stand in a shared file."""
