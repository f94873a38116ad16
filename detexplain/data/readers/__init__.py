"""One reader for each label format. Each returns entries, and counts what it can't use."""
