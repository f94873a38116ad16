"""Edits an image, runs the model on it, and compares the outcome at a box with a control."""
