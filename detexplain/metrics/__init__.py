"""How faithful a map is to the model, and how well it sits on the box."""
