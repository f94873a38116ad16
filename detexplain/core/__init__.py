"""Types and geometry that every other layer builds on."""
