"""A user's class with `compiled = True`, turned into compiled rules. The same class in Python is their oracle."""
