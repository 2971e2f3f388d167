"""A worker's loop: play, hand over the experience, and play on while the learner answers."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NoReturn

from cluster.actors.messages import Reply
from selfplay.experience import Experience, Player, Weights

# An exchange costs a worker most of a millisecond, so it carries at least this much play.
SHORTEST_BATCH_SECONDS = 0.012
LONGEST_BATCH_SECONDS = 0.2


def play_for_ever(
    player: Player,
    send: Callable[[list[Experience], int | None], Future[Reply]],
    fetch: Callable[[Any], Weights],
) -> NoReturn:
    """`send` takes experience and the version of the weights in use. One call is in flight at most."""
    version = None
    answer = send([], version)
    batch: list[Experience] = []
    while True:
        reply = answer.result()
        if reply.weights is not None:
            weights = fetch(reply.weights)
            player.load(weights)
            version = weights.version
        answer = send(batch, version)
        longest = SHORTEST_BATCH_SECONDS if reply.held else LONGEST_BATCH_SECONDS
        batch, started = [], time.monotonic()
        while time.monotonic() - started < (SHORTEST_BATCH_SECONDS if answer.done() else longest):
            batch.append(player.play())
