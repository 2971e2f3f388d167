"""What a run must not pick up unasked, since runs are shared."""

import re

_NAME = re.compile(
    r"credential|passw|(api|access|private|secret|wandb).?key|(secrets?|token)(\.\w+)?$|\.(env|key|pem)$|^id_(rsa|ed25519)",
    re.IGNORECASE,
)


def names_secret(name: str) -> bool:
    """Of a file, a folder, a variable or a dictionary's key."""
    return _NAME.search(name) is not None
