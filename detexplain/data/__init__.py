"""Datasets as users bring them, turned into one form."""
