"""What changed from one diagnosis to another of the same data."""
