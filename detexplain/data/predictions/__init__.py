"""Stored predictions: reading their files, and pairing them with a dataset's images and classes."""
