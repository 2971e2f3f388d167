"""All that is checked of a user's class before a run starts, and what its owner should hear."""

import ast
import difflib

from selfplay.games.base import Game
from selfplay.games.conformance import check_game
from selfplay.games.custom.compiled.comparison import compare_with_python
from selfplay.games.custom.compiled.game import CompiledClassGame
from selfplay.games.custom.game import OPTIONAL_METHODS, REQUIRED_METHODS, CustomRules, Facts
from selfplay.games.custom.symmetries import check_symmetries


def check_class(game: Game, games: int) -> None:
    """Plays the class itself, and not a table made from it, which hides anything random."""
    twin = game.openspiel
    check_game(twin, games)
    if isinstance(rules := twin.rules, CustomRules):
        if twin.symmetries:
            check_symmetries(rules, twin.symmetries, games)
        if rules.facts.compiled:
            compare_with_python(CompiledClassGame(twin), games)


def advice(game: Game) -> list[str]:
    rules = game.openspiel.rules
    if not isinstance(rules, CustomRules):
        return []
    notes = [
        f"{rules.file.name}: {name} is not used. Did you mean {meant}?"
        for name, meant in _misspelt(rules).items()
    ]
    if game.backend == "openspiel" and not rules.facts.compiled:
        notes.append(
            f"{rules.file.name} runs in Python for every move."
            " With compiled = True on the class, its rules can be tens of times as fast."
        )
    return notes


def _misspelt(rules: CustomRules) -> dict[str, str]:
    """Names that nothing reads, each close to an optional one that the class lacks."""
    known = [*REQUIRED_METHODS, *OPTIONAL_METHODS, *Facts.model_fields]
    absent = [name for name in known if not hasattr(rules.position_class, name)]
    read = {
        getattr(node, "attr", None) or node.id  # type: ignore[union-attr]
        for node in ast.walk(ast.parse(rules.source))
        if isinstance(node, ast.Attribute | ast.Name) and isinstance(node.ctx, ast.Load)
    }
    unread = [name for name in dir(rules.position_class) if name not in {*known, *read} and name[0] != "_"]
    nearest = {name: difflib.get_close_matches(name.lower(), absent, n=1, cutoff=0.7) for name in unread}
    return {name: close[0] for name, close in nearest.items() if close}
