"""Fits of runs of an ODE: where they start, which readings they trust, and what they predict."""
