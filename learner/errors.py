"""The errors of training."""


class TrainingError(RuntimeError):
    """Nothing that training produced since the last export may be used."""


class PeerLost(RuntimeError):
    """Another learner of the group is gone, so this one cannot go on."""
