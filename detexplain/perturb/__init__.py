"""Ways to change an image: cells, masks and fills; zooms, turns and light."""
