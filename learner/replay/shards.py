"""Dealing out the buffers of some number of learners to another number."""

from collections.abc import Iterable

import numpy as np

from learner.defaults import shard
from learner.replay.buffers import Buffer, Reservoir
from learner.training.initial_state import empty_buffers
from learner.training.trainer import Trainer
from selfplay.networks.definition import Arrays

# Shards are merged this many stretches of time at once, so that newer samples stay newer.
_STRETCHES = 64


def deal_out(trainer: Trainer, rank: int, shards: Iterable[tuple[Arrays, int]]) -> None:
    """Fill this learner's empty buffers with its share of every shard, each of which was one of so many."""
    algorithm, sources = trainer.whole_algorithm, []
    for stored, learners in shards:
        sources.append(empty_buffers(shard(algorithm, learners), trainer.train_state.rng))
        trainer.restore_buffers(sources[-1], stored)
    for name, buffer in trainer.train_state.buffers.items():
        if not algorithm.buffers()[name].is_ordered:
            _merge([buffers[name] for buffers in sources], buffer, rank, trainer.learners)


def _merge(sources: list[Buffer], into: Buffer, rank: int, learners: int) -> None:
    places = [np.array_split(source.newest_places()[rank::learners], _STRETCHES) for source in sources]
    for stretch in zip(*places, strict=True):
        for source, taken in zip(sources, stretch, strict=True):
            into.add(source.take(taken))
    if isinstance(into, Reservoir) and any(source.added > source.capacity for source in sources):
        # It stands for all that was ever added, which new samples must compete with. Only a full one can.
        into.add(into.take(into.draw(into.capacity - len(into))))
        into.added = max(into.added, sum(source.added for source in sources) // learners)
