"""The audit's checks that run the model on edited images, and their helpers."""
