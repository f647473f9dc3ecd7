"""From a table to a `Dataset`: what each column means, and how its cells become numbers."""
