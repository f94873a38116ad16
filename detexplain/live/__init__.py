"""`detexplain view`: a run's page, served with its model loaded."""
