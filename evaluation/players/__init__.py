"""Opponents that are not our networks."""
