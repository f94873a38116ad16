"""What a study has to say, and in which order."""
