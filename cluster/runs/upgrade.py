"""What format 1 left to the defaults of its day. These rules never change, whatever today's defaults become."""

from typing import Any

from selfplay.games import encodings
from selfplay.games.base import GameSpec
from selfplay.games.openspiel.game_strings import parse_game
from selfplay.networks.settings import NetworkSettings
from selfplay.user_code import names_file


def encoding(game: str) -> str:
    if game.startswith("gym:"):
        return encodings.FIRST_GYMNASIUM
    if names_file(game):
        return encodings.OBSERVE
    given = parse_game(game)
    sides: list[Any] = [given.get(side, given.get("board_size", 11)) for side in ("num_rows", "num_cols")]
    was_native = {
        "tic_tac_toe": True,
        "othello": True,
        "connect_four": not given.get("egocentric_obs_tensor") and given.get("x_in_row", 4) >= 1,
        "hex": not given.get("swap") and not given.get("plain_obs_tensor") and min(sides) >= 2,
    }
    return encodings.STONES if was_native.get(given["name"]) else encodings.OPENSPIEL


def network(settings: NetworkSettings, spec: GameSpec) -> NetworkSettings:
    kind, is_board = settings.kind, len(spec.tensor_shape) == 3
    if kind == "auto":
        kind = (
            "resnet" if is_board and min(spec.tensor_shape[1:]) >= 9 and settings.inputs == "plain" else "mlp"
        )
    width = settings.width or (32 if kind == "resnet" and is_board else 128 if spec.features < 128 else 256)
    return settings.model_copy(update={"kind": kind, "width": width, "depth": settings.depth or 2})


def architecture(old: dict[str, Any]) -> dict[str, Any]:
    """A manifest's `architecture`, in today's form."""
    actions, kind, args = old["actions"], old["kind"], {"width": old["width"], "depth": old["depth"]}
    heads, policies = {
        "policy_value": ({"policy": actions, "value": old["players"]}, ["greedy", "network", "search"]),
        "policy": ({"policy": actions}, ["network", "greedy"]),
        "q": ({"q": actions}, ["greedy"]),
        "dueling_q": ({"advantage": actions, "baseline": 1}, ["greedy"]),
    }[old["head"]]
    if kind == "mlp":
        args |= {"first_width": old.get("first_width", 0), "layer_norm": old["layer_norm"]}
    if old["line"]:
        kind, args["line"] = "lines", old["line"]
    spec = {key: old[key] for key in ("tensor_shape", "players", "actions")} | {
        "binary_features": not old["squash"]
    }
    return {"kind": kind, "args": args, "spec": spec, "heads": heads, "policies": policies}
