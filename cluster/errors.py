"""The error for a run that ended badly."""


class RunFailed(RuntimeError):
    """What the run had stored is still there. Commands exit with status 1."""
