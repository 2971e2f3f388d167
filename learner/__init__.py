"""Turning experience into weights: algorithms, replay and the trainer."""
