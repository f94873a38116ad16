"""The server behind `detexplain view`, which shows a run's report with its model loaded."""
