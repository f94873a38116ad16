"""Reading and writing files: images, archives, TOML and class names."""
