"""One moment of a recorded game of self-play, with what the search made of it."""

from dataclasses import dataclass

from cluster.dashboard.games.play_session import Move, Option, PositionAnalysis
from cluster.dashboard.games.scenes import Scene, dice_of, scene_of
from selfplay.games import Game
from selfplay.games.notation.hands import move_name
from selfplay.records.record import Record


@dataclass(frozen=True)
class Moment:
    scene: Scene
    seat: int
    """Whose view it is: the mover's where something is hidden, and else the first player's."""
    moves: list[Move]
    """All of the game's."""
    made: int
    """How many of them have been made."""
    analysis: PositionAnalysis | None
    """Of the next one, with the value for its mover. None for a random opening move, and at the end."""
    returns: list[float] | None


def moment_of(game: Game, record: Record, made: int) -> Moment:
    state, analysis, shown = record.first_state(game.openspiel.rules), None, None
    moves: list[Move] = []
    for index, action in enumerate(record.history):
        if not state.is_chance_node():
            player = state.current_player()
            if len(moves) == made:
                shown = state.clone()
                if policy := record.policies and record.policies[index]:
                    options = [
                        Option(each, move_name(state, each), None, None, share, float(each == action))
                        for each, share in ({action: 0.0} | policy).items()
                    ]
                    values = record.values and record.values[index]
                    analysis = PositionAnalysis(options, values[player] if values else None)
            moves.append(Move(player, action, move_name(state, action), dice_of(state)))
        state.apply_action(action)
    shown = state if shown is None else shown
    seat = max(shown.current_player(), 0) if game.spec.hidden else 0
    return Moment(scene_of(game, shown, seat), seat, moves, min(made, len(moves)), analysis, record.returns)
