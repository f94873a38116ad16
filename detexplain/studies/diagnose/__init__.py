"""Finding a model's errors, explaining them, and checking each explanation."""
