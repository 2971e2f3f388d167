"""A worker's loop: play, hand over the experience, and play on while the learner answers."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NoReturn

from cluster.training.actors.messages import Reply
from selfplay.acting.experience import Experience, Weights
from selfplay.acting.player import Player

# An exchange costs a worker most of a millisecond, which this much play makes up for.
ENOUGH_SECONDS = 0.012
LONGEST_SECONDS = 0.2


def run_worker(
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
        # Experience that queues goes stale, so batches shrink when the learner is behind, and grow back slowly.
        most_plays = max(1, len(batch) // 2) if reply.held else len(batch) + 1
        batch, started = [], time.monotonic()
        while True:
            batch.append(player.play())
            played = time.monotonic() - started
            enough = len(batch) >= most_plays or played > (
                ENOUGH_SECONDS if answer.done() else LONGEST_SECONDS
            )
            if enough and played >= reply.least_seconds:
                break
