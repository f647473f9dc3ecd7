"""Judging models: evaluation, comparison, curves, guarantees and plots."""
