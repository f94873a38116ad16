"""Whether a model can be trusted: what its validation score hides."""
