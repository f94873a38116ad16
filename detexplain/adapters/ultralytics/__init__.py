"""Ultralytics' models and exports. Its own package, which is AGPL, is imported only for a .pt."""
