"""The search for reactions: which species each changes, and its rate law."""
