"""The result of explaining one box, and its stored form."""
