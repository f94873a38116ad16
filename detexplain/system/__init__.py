"""What the process shares with its surroundings: threads and progress bars."""
