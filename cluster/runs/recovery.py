"""Bringing a learner back to the newest state that is whole, and mending what that state can mend."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import safetensors.numpy

from cluster.runs.damage import is_whole
from cluster.runs.files import INITIAL_WEIGHTS_FILE
from cluster.runs.reader import Run
from cluster.runs.replay import SavedReplay, damaged_replays, read_replay, stored_ranks
from cluster.runs.status import Progress

if TYPE_CHECKING:
    from learner.training.trainer import Trainer


class Restored(NamedTuple):
    progress: Progress
    notes: list[str]
    """What was damaged, and what was done about it."""


def restore_latest(run: Run, trainer: Trainer) -> Restored:
    """Only for a time when no other learner runs. A run with nothing stored leaves the trainer as it is."""
    checkpoints = run.checkpoints
    run.folder.delete_unfinished()
    checkpoints.delete_unpublished()
    checkpoints.exports.complete(list(trainer.algorithm.architectures.values()))
    damage = checkpoints.damage()
    if not damage:
        return Restored(Progress(), [])
    replay = read_replay(run.folder)
    notes = [_replay_note(name, replay) for name in damaged_replays(run.folder)]
    latest: Progress | None = None
    with_state = [step for step, names in damage.items() if not any(".state." in name for name in names)]
    for step in with_state:
        if damage[step]:
            _rebuild(run, trainer, step, damage[step], replay)
            notes.append(f"{_cut_short(damage[step])}, so the checkpoint was rebuilt from its state.")
    if with_state:
        latest = _progress(run, with_state[-1])

    # A replay beyond every checkpoint is from after a target was met, and the run goes on from the target.
    if (
        replay
        and _order(latest) <= _order(replay.progress)
        and (not latest or replay.progress.step <= max(damage))
    ):
        latest = replay.progress
        trainer.restore(replay.state)
    elif latest:
        trainer.restore(checkpoints.state(latest.step))
    if latest:
        restore_shard(run, trainer, 0, replay)
    else:
        _take_first_weights(run, trainer)
        # Results tell checkpoints of one step apart by their time, and these first weights are new ones.
        untrained = checkpoints.evaluated.get(0)
        latest = Progress(seconds=untrained.seconds + 0.001 if untrained else 0.0)

    without_state = sorted(damage.keys() - with_state)
    if without_state:  # first, so that a learner that dies here comes back to the same place
        checkpoints.publish(latest, trainer.model(), trainer.state())
    for step in without_state:
        if step >= latest.step:
            notes.append(f"{_cut_short(damage[step])}, so training goes on from step {latest.step:,}.")
        if len(damage[step]) > 1 and step != latest.step:  # it can be neither played nor resumed
            checkpoints.delete(step)
        elif step > latest.step:
            checkpoints.set_aside(step)
            notes.append(f"The policy of step {step:,} was moved to the run's folder abandoned/.")
    return Restored(latest, notes)


def restore_shard(run: Run, trainer: Trainer, rank: int, own: SavedReplay | None = None) -> None:
    """This learner's buffers: its own shard, or its share of all shards if the number of learners has changed."""
    from learner.replay.shards import deal_out

    own = own or read_replay(run.folder, rank)
    if own and own.learners == trainer.learners:
        trainer.restore_buffers(trainer.train_state.buffers, own.buffers)
        return
    shards = (own if other == rank else read_replay(run.folder, other) for other in stored_ranks(run.folder))
    deal_out(trainer, rank, ((shard.buffers, shard.learners) for shard in shards if shard))


def _take_first_weights(run: Run, trainer: Trainer) -> None:
    """A new trainer was not given those of `start_from`, because the run had checkpoints."""
    size = run.folder.sizes().get(INITIAL_WEIGHTS_FILE)
    if size and is_whole(run.folder, INITIAL_WEIGHTS_FILE, size):
        trainer.start_from(safetensors.numpy.load(run.folder.read(INITIAL_WEIGHTS_FILE)))


def _order(progress: Progress | None) -> tuple[int, float]:
    return (progress.step, progress.seconds) if progress else (-1, 0.0)


def _progress(run: Run, step: int) -> Progress:
    return Progress(**run.checkpoints.manifest(step).model_dump(include=set(Progress.model_fields)))


def _rebuild(run: Run, trainer: Trainer, step: int, damaged: list[str], replay: SavedReplay | None) -> None:
    """The state holds all that the policy and the manifest do, except the time."""
    checkpoints = run.checkpoints
    state = checkpoints.state(step)
    trainer.restore(state)
    if any(name.endswith(".json") for name in damaged):
        known = [*checkpoints.evaluated.values(), *([replay.progress] if replay else [])]
        known += [_progress(run, other) for other in checkpoints.steps() if other < step][-1:]
        # The first of equals, so that a checkpoint with results keeps their time.
        nearest = max(
            (each for each in known if each.step <= step), key=lambda each: each.step, default=Progress()
        )
        progress = Progress(step=step, games=trainer.games, seconds=nearest.seconds)
    else:
        progress = _progress(run, step)
    checkpoints.publish(progress, trainer.model(), state)


def _cut_short(names: list[str]) -> str:
    return f"{' and '.join(f'checkpoints/{name}' for name in names)} {'was' if len(names) == 1 else 'were'} cut short"


def _replay_note(name: str, replay: SavedReplay | None) -> str:
    instead = f"are those of step {replay.progress.step:,}" if replay else "fill again"
    return f"replay/{name} was cut short, so the buffers {instead}."
