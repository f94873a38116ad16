"""The kinds of run. Each study has a folder here and an entry in `table.py`."""
