"""Most of Ray's calls have no time limit, and wait for ever on a process that is frozen."""

import atexit
import contextlib
import math
from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from typing import TypeVar

from cluster.errors import RunFailed

T = TypeVar("T")

START_SECONDS = 180
_SHUTDOWN_SECONDS = 10


class Unanswered(RunFailed):
    """The call is left behind in its thread, and may still take effect."""


def within(seconds: float, call: Callable[[], T], on_wait: Callable[[int], None] = lambda _: None) -> T:
    """What the call returns or raises. `on_wait` is told of each second that passes without it."""
    answer: Future[T] = Future()

    def work() -> None:
        try:
            answer.set_result(call())
        except BaseException as error:
            answer.set_exception(error)

    Thread(target=work, daemon=True).start()
    # Second by second, so that the time for which this process is itself suspended does not count.
    for waited in range(1, math.ceil(seconds) + 1):
        if wait([answer], timeout=1).done:
            return answer.result()
        on_wait(waited)
    raise Unanswered(
        f"Ray did not answer for {seconds:g} s. Its GCS server or raylet is frozen or out of reach."
    )


def disconnect() -> None:
    """From a Ray that does not answer too, whose threads then end with this process."""
    import ray

    atexit.unregister(ray.shutdown)  # it would have no deadline there
    with contextlib.suppress(Unanswered):
        within(_SHUTDOWN_SECONDS, ray.shutdown)
