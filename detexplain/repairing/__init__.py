"""Turning the findings of runs into a new dataset, which is a copy of the one that they read."""
