"""Checks of the data that need no extra forward pass. Audits and diagnoses both report them."""
