"""The cause of an error: an edit that fixes it repeatably, confirmed against a control."""
