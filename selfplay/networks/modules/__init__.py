"""The built-in networks in PyTorch, and the check of a user's own."""
