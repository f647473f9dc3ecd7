"""Learning with intervals."""
