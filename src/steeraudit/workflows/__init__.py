"""What each command does, from its options to its run folder."""
