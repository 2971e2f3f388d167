"""Training a run, with no import of Ray."""
