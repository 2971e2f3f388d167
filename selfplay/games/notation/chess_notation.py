"""Between OpenSpiel's chess actions and the long algebraic moves of UCI."""

import pyspiel


def uci_move(state: pyspiel.State, action: int) -> str:
    return pyspiel.chess.action_to_move(action, state.board()).to_lan()


def uci_moves(state: pyspiel.State) -> list[str]:
    """Those that led to the state."""
    return [move.to_lan() for move in state.moves_history()]


def uci_action(state: pyspiel.State, move: str) -> int | None:
    """None unless it is legal. OpenSpiel's own parser can end the process on a malformed move."""
    board = state.board()
    legal = state.legal_actions()
    return next((each for each in legal if pyspiel.chess.action_to_move(each, board).to_lan() == move), None)
