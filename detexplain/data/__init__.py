"""Reading datasets in the formats that users have, and converting them to one form."""
