"""Ways to change an image: cells, masks and fills."""
