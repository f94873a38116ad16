"""Auditing whether a model can be trusted, by testing for what its validation score hides."""
