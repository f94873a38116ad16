"""Explaining and measuring a whole dataset, into a run folder that resumes."""
