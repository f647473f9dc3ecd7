"""A warm start, from Newton's method on a smoothed loss. Only the speed depends on it, never the answer."""
