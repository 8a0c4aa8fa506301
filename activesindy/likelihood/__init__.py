"""What data say about the parameters of a structure: one folder for each kind of data."""
