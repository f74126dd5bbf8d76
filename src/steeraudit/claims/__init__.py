"""What the evidence supports, and when a run has enough of it to stop."""
