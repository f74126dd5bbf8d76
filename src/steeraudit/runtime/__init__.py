"""The run folder, and where requests are answered."""
