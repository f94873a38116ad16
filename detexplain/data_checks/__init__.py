"""What the data itself hides, found with no pass. An audit and a diagnosis both report it."""
