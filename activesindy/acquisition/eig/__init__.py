"""Expected information gain, by Monte Carlo over the posterior or the ranges."""
