"""Runs the model on perturbed images and scores its output. A pass is one forward pass."""
