"""Exact figures, for games that are small enough."""
