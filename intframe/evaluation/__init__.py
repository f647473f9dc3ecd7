"""Judging models: descriptions, evaluation, comparison and curves."""
