"""The way from rows to a model. Start with `pipeline`."""
