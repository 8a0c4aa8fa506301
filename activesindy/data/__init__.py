"""Trajectories, experiments, the design space and the reading of tables."""
