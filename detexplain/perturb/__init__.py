"""Ways to perturb an image: masks over cells, fills, and changes of geometry and light."""
