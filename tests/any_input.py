"""A test of arbitrary input proves nothing if every input is refused."""

import functools

_accepted = []


def accepted():
    """Call this when an input got an answer."""
    _accepted.append(True)


def accepts_some(test):
    """Goes above Hypothesis's decorators. Fails the test unless several inputs were `accepted`."""

    @functools.wraps(test, updated=())
    def checking(*arguments, **fixtures):
        _accepted.clear()
        test(*arguments, **fixtures)
        assert len(_accepted) >= 3, f"only {len(_accepted)} inputs were accepted"

    checking.pytestmark = getattr(test, "pytestmark", [])
    return checking
