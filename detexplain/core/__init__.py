"""Types and pure functions that every other layer builds on."""
