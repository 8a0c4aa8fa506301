"""How much data say about the coefficients of a library, and where they say it."""
