"""Loads PyTorch modules, with each library's conventions for their inputs and outputs."""
