"""From a table to validated columns, a basis and scaled arrays, each step beside its inverse."""
