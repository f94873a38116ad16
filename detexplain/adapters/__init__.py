"""Adapters that load each family of models and present it as a `Detector`."""
