"""`selfplay doctor`: whether this machine can train, and whether its GPU computes what its CPU does."""
