"""Producing games: rules, search, networks, inference and policies."""
