"""The keys of summary.json, as types alone: at run time a summary is a plain dict.

Most keys may be absent, since a study leaves out what it cannot estimate, and pooling what differs between models.
"""
