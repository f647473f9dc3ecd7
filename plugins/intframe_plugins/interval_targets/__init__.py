"""Methods for interval targets."""
