"""Model families, each turned into a `Detector`."""
