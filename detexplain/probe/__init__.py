"""The score, and running the model on perturbed images."""
