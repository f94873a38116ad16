"""Comparing two diagnoses of the same data, to see what changed from model A to model B."""
