"""Draws explanations as figures, and describes them in words."""
