"""The terms of partial differential equations."""
