"""How far a model's intervals can be trusted: weak slices, drift, explanations of widths, and the report."""
