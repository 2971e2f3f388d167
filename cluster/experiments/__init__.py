"""From one file to many runs, and from those to a figure."""
