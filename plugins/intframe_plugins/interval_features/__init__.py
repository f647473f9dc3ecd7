"""Methods for interval features."""
