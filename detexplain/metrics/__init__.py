"""Measures how faithful a saliency map is to the model, and how well it localises the box."""
