"""The ways to run a network forward."""
