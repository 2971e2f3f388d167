"""The members of a run's league: its own checkpoints, named `@STEP`, and copies of the opponents that its job names."""

import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from cluster.runs.checkpoints import StoredArchitecture, encode
from cluster.runs.files import opponent_file
from cluster.runs.reader import Run
from evaluation.sampled.league import LookupPolicy
from evaluation.settings import LeagueSettings
from selfplay.acting.experience import Lineup
from selfplay.errors import InputError
from selfplay.games import Game
from selfplay.networks.definition import nested, within
from selfplay.networks.model import Export, export_key
from selfplay.policies.policy import NetworkPolicy, Policy
from selfplay.search.policy import network_policy


class _StoredNetwork(BaseModel):
    architecture: StoredArchitecture
    source: str | None
    exports: dict[str, Export]
    greedy: bool


def encode_opponent(policy: NetworkPolicy | LookupPolicy) -> bytes:
    if isinstance(policy, LookupPolicy):
        return encode({"features": policy.features, "table": policy.table})
    architecture = policy.model.architecture
    definition = architecture.definition
    network = _StoredNetwork(
        architecture=StoredArchitecture.of(architecture),
        source=definition.source,
        exports={export_key(each.definition): each.export for each in architecture.with_step},
        greedy=policy.greedy,
    )
    described = np.frombuffer(network.model_dump_json().encode(), np.uint8)
    return encode({"network": described, **nested("weights", policy.model.weights)})


def _decode_opponent(game: Game, content: bytes) -> Policy:
    arrays = safetensors.numpy.load(content)
    if "table" in arrays:
        return LookupPolicy(game, arrays["features"], arrays["table"])
    network = _StoredNetwork.model_validate_json(arrays["network"].tobytes())
    model = network.architecture.model(
        within("weights", arrays), network.source, lambda wanted: network.exports.get(export_key(wanted))
    )
    return network_policy(game, model, network.greedy)


class Pool:
    def __init__(self, run: Run) -> None:
        if not (section := run.job().get("league")):
            raise InputError(f"{run.name} has no league.")
        self._run, self._settings = run, LeagueSettings.model_validate(section)

    def members(self, step: int) -> list[str]:
        """When training has got so far. Those that joined later come later."""
        settings = self._settings
        own = [f"@{each}" for each in self._run.checkpoints.steps() if each <= step and settings.joins(each)]
        return [*settings.opponents, *own[-settings.own :]]

    def policy(self, name: str) -> Policy:
        run = self._run
        if name.startswith("@"):
            greedy = run.record.headline == "greedy"
            return network_policy(run.game, run.checkpoints.model(int(name[1:])), greedy)
        file = opponent_file(self._settings.opponents.index(name))
        try:
            return _decode_opponent(run.game, run.folder.read(file))
        except (FileNotFoundError, safetensors.SafetensorError):
            raise InputError(
                f"{file} of {run.location}, its copy of {name}, is cut short or missing."
            ) from None

    def lineup(self, step: int) -> Lineup:
        """The one that was in force at this step."""
        rows = self._run.league().to_pylist()
        rows = [row for row in rows if row["step"] <= step and row["share"] is not None]
        if not rows:
            raise InputError(f"The league of {self._run.name} has not been measured yet.")
        latest = {
            (row["seat"], row["opponent"]): row["share"] for row in rows if row["step"] == rows[-1]["step"]
        }
        members, seats = tuple(dict.fromkeys(name for _, name in latest)), self._run.game.spec.players
        return Lineup(members, np.array([[latest[seat, name] for name in members] for seat in range(seats)]))
