"""Reading the opponents that a job's league names."""

import os

from cluster.runs.code.trust import Untrusted
from cluster.runs.pool import encode_opponent
from cluster.runs.reader import names_policy_file, open_checkpoint
from evaluation.sampled.league import LookupPolicy
from selfplay.errors import InputError
from selfplay.games import Game


def read_opponent(name: str, game: Game) -> bytes:
    """A checkpoint's headline policy, or a policy file, as the run stores it."""
    try:
        if names_policy_file(path := os.path.expanduser(name)):
            return encode_opponent(LookupPolicy.read(game, path))
        policy = open_checkpoint(name).policy()
        if policy.game.spec.name != game.spec.name:
            raise InputError(f"{name} plays {policy.game.spec.name}, not {game.spec.name}.")
        game.spec.check_same_files(policy.game.spec)
        if policy.game.encoding != game.encoding or policy.game.spec.frames != game.spec.frames:
            raise InputError(f"The network of {name} reads other inputs than this run's.")
        return encode_opponent(policy)
    except InputError as error:
        kind = Untrusted if isinstance(error, Untrusted) else InputError
        raise kind(f"league.opponents: {error}") from None
