"""Several methods on the same splits: `compare` and `curve`."""
