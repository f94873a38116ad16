"""The kinds of run. Each is a folder, and a line in `table.py`."""
