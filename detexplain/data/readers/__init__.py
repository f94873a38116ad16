"""A module for each format. Each yields entries, and counts what it can't use."""
