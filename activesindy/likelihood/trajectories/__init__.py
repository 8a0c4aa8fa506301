"""Noisy readings along runs of an ODE."""
