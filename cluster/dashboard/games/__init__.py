"""Games in the browser: playing them, and stepping through recorded ones."""
