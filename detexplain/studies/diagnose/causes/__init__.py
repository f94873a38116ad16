"""Finding the cause of an error: an edit that fixes it repeatably, tested against a control."""
