"""The error for training that has diverged."""


class TrainingError(RuntimeError):
    """Nothing that training produced since the last export may be used."""
