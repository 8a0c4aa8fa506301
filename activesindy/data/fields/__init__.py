"""Snapshots of fields: their grids, and the experiments that can be run on them."""
