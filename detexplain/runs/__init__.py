"""Resumable run folders and the workers that fill them, independent of the kind of study."""
