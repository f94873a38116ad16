"""Comparing explanation methods on a dataset."""
