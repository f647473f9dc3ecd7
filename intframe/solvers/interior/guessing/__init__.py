"""A close guess at the optimum. Only the speed depends on it, never the answer."""
