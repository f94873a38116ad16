"""Editing an image, running the model on it, and comparing what became of a box with a control."""
