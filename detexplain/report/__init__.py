"""Presents findings as text, and as one self-contained HTML page."""
