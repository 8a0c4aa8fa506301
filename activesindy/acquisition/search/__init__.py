"""The search for the best point among those that are allowed, safe and unlikely to fail."""
