"""Entropy search: a surrogate of a costly gain, and the criteria that say where to evaluate the gain next."""
