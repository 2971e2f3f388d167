"""Chess records in Portable Game Notation, through python-chess. In OpenSpiel, Black is player 0."""

import io
import re
from collections.abc import Iterator

import chess
import chess.pgn

from selfplay.games.base import OpenSpielForm
from selfplay.games.notation.chess_notation import uci_action, uci_move
from selfplay.records.record import BadRecord, Record, as_text

_RETURNS = {"1-0": [-1.0, 1.0], "0-1": [1.0, -1.0], "1/2-1/2": [0.0, 0.0]}
_RUN_ON = re.compile(r'(1-0|0-1|1/2-1/2|\*)[\s\ufeff]*(?=\[\w+\s+")')
_NOT_MOVES = re.compile(r"^[ \t\ufeff]*\[.*|^%.*|\{[^}]*\}|;.*|\$\d+|e\.p\.", re.MULTILINE)
# A piece's letter may be anything but a digit, a dot or a sign, so that a foreign one is seen.
_WORD = re.compile(r"[()]|[^\W\d][\w=:-]*|[♔-♟][\w=:-]*")


def split(data: bytes) -> Iterator[str]:
    text = io.StringIO(_RUN_ON.sub(r"\1\n\n", as_text(data)), newline=None)
    whole, start = text.getvalue(), 0
    while chess.pgn.skip_game(text):
        game, start = whole[start : text.tell()], text.tell()
        if "[" in game or _WORD.search(_NOT_MOVES.sub(" ", game)):
            yield game


class _MainLine(chess.pgn.BaseVisitor["_MainLine"]):
    def __init__(self) -> None:
        self.tags: dict[str, str] = {}
        self.start: chess.Board | None = None
        self.moves: list[chess.Move] = []
        self._current = "its start"

    def visit_header(self, tagname: str, tagvalue: str) -> None:
        self.tags[tagname] = tagvalue

    def visit_board(self, board: chess.Board) -> None:
        if self.start is None:
            self.start = board.copy()
            if type(board) is not chess.Board or board.chess960:
                raise BadRecord("it is not standard chess")
            if board.status() & ~(chess.STATUS_INVALID_CASTLING_RIGHTS | chess.STATUS_INVALID_EP_SQUARE):
                raise BadRecord(f"its start, {board.fen()}, is no legal position")

    def begin_variation(self) -> chess.pgn.SkipType:
        return chess.pgn.SKIP

    def begin_parse_san(self, board: chess.Board, san: str) -> None:
        self._current = f"move {board.fullmove_number}{'.' if board.turn else '...'} {san}"

    def visit_move(self, board: chess.Board, move: chess.Move) -> None:
        if not move:
            raise BadRecord(f"{self._current} is a null move")
        self.moves.append(move)

    def visit_result(self, result: str) -> None:
        if self.tags.get("Result") not in _RETURNS:
            self.tags["Result"] = result

    def handle_error(self, error: Exception) -> None:
        if self.start is None:
            raise BadRecord(f"its start cannot be read: {error!s:.200}")
        why = "ambiguous" if isinstance(error, chess.AmbiguousMoveError) else "illegal"
        raise BadRecord(f"{self._current} is {why}")

    def result(self) -> "_MainLine":
        return self


def parse(text: str, game: OpenSpielForm) -> Record:
    """The main line, as far as OpenSpiel's game lasts: it calls every draw that a player could claim."""
    _check_words(text)
    line = chess.pgn.read_game(io.StringIO(text), Visitor=_MainLine)
    assert line and line.start
    if not line.tags and not line.moves:
        raise BadRecord("it holds no tags and no moves")
    fen = line.start.fen()
    record = Record(history=[], start=None if fen == chess.STARTING_FEN else fen)
    state = record.first_state(game.rules)
    for move in line.moves:
        if state.is_terminal():
            break
        state.apply_action(uci_action(state, move.uci()))
    record.history = state.history()
    ended = state.is_terminal() and len(record.history) == len(line.moves)
    record.returns = _RETURNS.get(line.tags.get("Result", "*"), state.returns() if ended else None)
    return record


def _check_words(text: str) -> None:
    """python-chess passes over what it cannot read, and so takes the German Sf3 for a pawn's move."""
    moves, depth = _NOT_MOVES.sub(" ", text), 0
    for word in _WORD.finditer(moves):
        depth += (word[0] == "(") - (word[0] == ")" and depth > 0)
        if not depth and re.search(r"\d", word[0]) and not chess.SAN_REGEX.match(word[0].rstrip("=-")):
            number = re.findall(r"(\d+)\s*\.", moves[: word.start()])[-1:] or ["1"]
            if word[0] != "Z0":  # a null move, which has its own message
                raise BadRecord(f"move {number[0]}, '{word[0]:.40}', is not in English algebraic notation")


def encode(record: Record, game: OpenSpielForm) -> bytes:
    tree, state = chess.pgn.Game(), record.first_state(game.rules)
    if record.start:
        tree.setup(record.start)
    tree.headers["Result"] = next((text for text, each in _RETURNS.items() if each == record.returns), "*")
    tree.headers.update(zip(("Black", "White"), record.players, strict=False))
    board = tree.board()
    node: chess.pgn.GameNode = tree

    def as_move(action: int) -> chess.Move:
        return chess.Move.from_uci(uci_move(state, action))

    for index, action in enumerate(record.history):
        comment = record.comment(index, state.current_player(), lambda each: board.san(as_move(each)))
        node = node.add_variation(as_move(action), comment=comment)
        board.push(node.move)
        state.apply_action(action)
    return f"{tree.accept(chess.pgn.StringExporter())}\n\n".encode()
