"""Cells, masks, fills, and the probe that runs the model on them."""
