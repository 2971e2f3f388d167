"""Measuring an environment's rewards, observations and episodes in seeded random play.

Declared bounds would not do: they are often infinite, or far wider than anything that occurs.
"""

import contextlib
import math
import random
import time
from typing import Any

import numpy as np

from selfplay.games.base import TERMINAL, Game, GameSpec
from selfplay.games.environments.game import EnvironmentGame
from selfplay.games.environments.settings import DEFAULT_TIME_LIMIT, Calibration, EnvironmentSettings
from selfplay.inputs import InputScale, is_picture

MOVES, MOVES_WITHOUT_REWARD = 2048, 4096
MOST_CPU_SECONDS = 3.0
_SLOTS = np.arange(8)
_LONGEST_AWAITED = 200_000
_MOST_NUMBERS = 4_000_000
_PICTURE_SPREAD = 64.0
_DISCOUNT = 0.99
_READINGS = {"mask", "rewards", "time_limit"}


def calibrate(game: EnvironmentGame, settings: EnvironmentSettings) -> Calibration:
    frames = settings.frames or min(tensors.usual_frames for tensors in game.tensors)
    game.use(Calibration(**settings.model_dump(include=_READINGS)))
    tensors, rewards, ended = _play(game)
    if rewards.any() and game.calibration.rewards == "auto":
        game.settle(rewards="step")
    is_long = not (ended.any() or settings.max_steps or game.registered_limit)
    own_limit = max(game.stated_limit, _length_of_random_episode(game) if is_long else 0)
    scale = (
        None
        if game.spec.binary_features
        else _input_scale(game.spec, np.nan_to_num(tensors, posinf=0, neginf=0))
    )
    return Calibration(
        frames=frames,
        reward_scale=settings.reward_scale
        or _reward_scale(np.where(np.isfinite(rewards), rewards, 0), ended),
        shared_rewards=bool(rewards.any() and (rewards == rewards[..., :1]).all()),
        input_scale=scale and InputScale(scale.center * frames, scale.spread * frames),
        max_steps=settings.max_steps or max(DEFAULT_TIME_LIMIT, 2 * own_limit),
        **game.calibration.model_dump(include=_READINGS),
    )


def _length_of_random_episode(game: EnvironmentGame) -> int:
    """In steps for each player, or 0 if it does not end soon enough to wait for."""
    rng, rewards = random.Random(0), np.zeros(game.spec.players)
    deadline = time.process_time() + MOST_CPU_SECONDS
    with game.running(), contextlib.closing((driver := game.make()).environment):
        turn = driver.reset(0)
        for moves in range(_LONGEST_AWAITED):
            if turn.player == TERMINAL or turn.truncated:
                return moves // game.spec.players
            if time.process_time() > deadline:
                break
            actions = game.actions[turn.player]
            legal: Any = range(actions.count) if turn.mask is None else actions.legal(turn.mask).nonzero()[0]
            turn = driver.step(actions.value(int(rng.choice(legal))), rewards)
    return 0


def _reward_scale(rewards: np.ndarray, ended: np.ndarray) -> float | None:
    """The size of a usual reward or, where they add up to more, of a usual return. Networks fit large values badly."""
    if not rewards.any():
        return None
    returns = rewards.copy()
    for index in reversed(range(len(returns) - 1)):
        returns[index] += _DISCOUNT * ~ended[index, :, None] * returns[index + 1]
    size = math.sqrt(max(np.square(rewards[rewards != 0]).mean(), np.square(returns).mean()))
    return 2.0 ** round(math.log2(size))  # a power of two, so that the luck of these games seldom matters


def _play(game: Game) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Tensors [rows, size], rewards [rounds, slots, players], and whether the game ended [rounds, slots]."""
    states, rng, spec = game.states(len(_SLOTS)), np.random.default_rng(0), game.spec
    states.reset(_SLOTS)
    deadline, rounds_per_sample = (
        time.process_time() + MOST_CPU_SECONDS,
        1 + MOVES * spec.features // _MOST_NUMBERS,
    )
    tensors, rewards, ended, is_rewarded = [], [], [], False
    for played in range(MOVES_WITHOUT_REWARD // len(_SLOTS)):
        seen = states.observe(_SLOTS)
        if played % rounds_per_sample == 0:
            tensors.append(seen.features[:, : -spec.players])
        step = states.step(_SLOTS, (seen.mask * (1 + rng.random(seen.mask.shape))).argmax(axis=1))
        rewards.append(step.rewards)
        ended.append((step.player == TERMINAL) | step.truncated)
        is_rewarded |= bool(step.rewards.any())
        if (is_rewarded and len(rewards) * len(_SLOTS) >= MOVES) or time.process_time() > deadline:
            break
        states.reset(_SLOTS[ended[-1]])
    return np.concatenate(tensors, dtype=np.float64), np.array(rewards, np.float64), np.array(ended)


def _input_scale(spec: GameSpec, tensors: np.ndarray) -> InputScale | None:
    """None if every input can stay as it is."""
    shape = spec.tensor_shape
    values = tensors.reshape(len(tensors), shape[0] if len(shape) == 3 else math.prod(shape), -1)
    center, width = values.mean(axis=(0, 2)), np.ptp(values, axis=(0, 2))
    if spec.byte_features and is_picture(shape):
        return InputScale(tuple(center.round().tolist()), (_PICTURE_SPREAD,) * len(center))
    # The floor keeps a rare value from becoming a huge one.
    spread = np.where(width > 0, np.maximum(values.std(axis=(0, 2)), width / 8), 1.0)
    is_flag = ((values == 0) | (values == 1)).all(axis=(0, 2))
    suits = is_flag | ((spread >= 1 / 16) & (spread <= 4) & (np.abs(center) <= 2 * spread))
    if suits.all():
        return None
    return InputScale(tuple(np.where(suits, 0, center).tolist()), tuple(np.where(suits, 1, spread).tolist()))
