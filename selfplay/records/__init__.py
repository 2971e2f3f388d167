"""Whole games as files: SGF, PGN and JSON Lines."""
