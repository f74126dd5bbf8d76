"""The run folder: its store, its records and outputs, and what of them may be shared. Nothing here imports torch."""
