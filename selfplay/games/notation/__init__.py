"""Moves and cards as their players write them."""
