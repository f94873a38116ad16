"""A module for each check of an audit that makes passes."""
