"""The field study: how a model does on video and photos that have no labels."""
