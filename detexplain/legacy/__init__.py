"""Migrations that convert runs stored in earlier format versions to the current format."""
