"""Placing, watching and replacing a run's actors."""
