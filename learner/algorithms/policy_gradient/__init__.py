"""The regularised policy gradient."""
