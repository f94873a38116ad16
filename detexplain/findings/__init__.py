"""The findings that studies report, their ranking, and the pictures that support them."""
