"""A user's own game, written as a plain Python class."""
