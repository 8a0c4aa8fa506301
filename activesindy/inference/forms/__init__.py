"""Finding the form of the equations, beyond the terms of a library."""
