"""Figures estimated from games and test positions."""
