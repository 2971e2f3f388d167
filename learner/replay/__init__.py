"""Storing samples, and drawing batches of them."""
