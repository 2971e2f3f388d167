"""Policies, and their export as one file."""
