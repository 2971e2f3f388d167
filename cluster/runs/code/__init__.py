"""The user's own code, as a run stores it."""
