"""Adapts Ultralytics' models and exports.

The ultralytics package, which is under the AGPL, is imported only for a PyTorch model, and never
for an export.
"""
