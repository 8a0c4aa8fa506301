"""The default gain: predicted Fisher information, and the criteria that say what it is worth."""
