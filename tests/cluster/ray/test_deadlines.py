import threading

import pytest

from cluster.ray.deadlines import Unanswered, within


def test_a_call_gives_its_answer_or_its_error_or_is_abandoned():
    assert within(60, lambda: 3) == 3
    with pytest.raises(ZeroDivisionError):
        within(60, lambda: 1 / 0)
    never, waits = threading.Event(), []
    with pytest.raises(Unanswered, match="did not answer for 1 s"):
        within(1, never.wait, waits.append)
    never.set()
    assert waits == [1]
