"""Go records in the Smart Game Format, through sgfmill."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from sgfmill import sgf, sgf_grammar
from sgfmill.boards import Board

from selfplay.games.base import OpenSpielForm
from selfplay.games.notation.go_notation import COLOURS, GoNotation, Point, result_text
from selfplay.records.record import BadRecord, Record, as_text

_CHARSET = re.compile(rb"(?<![A-Za-z])CA\s*\[([\w-]{1,20})\]")
_RESULT = re.compile(r"(?P<winner>b|w)(?:lack|hite)?\s*(?:\+|wins|won|$)|0$|draw|jigo")


def split(data: bytes) -> list[sgf_grammar.Coarse_game_tree]:
    text = as_text(data)
    # In Shift JIS, GBK and Big5 the second byte of a character can look like ] or a backslash.
    if charset := _CHARSET.search(data):
        with contextlib.suppress(LookupError, UnicodeError):
            text = data.decode(charset[1].decode(), "replace")
    try:
        return sgf_grammar.parse_sgf_collection(text.encode())
    except ValueError as error:
        if found := re.fullmatch(r"error parsing game (\d+): (.*)", str(error)):
            raise BadRecord(f"game {int(found[1]) + 1} is cut short or is not SGF ({found[2]})") from None
        raise BadRecord("it holds no SGF, which starts with (;") from None


def parse(tree: sgf_grammar.Coarse_game_tree, game: OpenSpielForm) -> Record:
    """The main line, as far as OpenSpiel's game lasts. Set-up stones become an opening."""
    go, root = GoNotation.of(game.rules), tree.sequence[0]
    if (kind := _text(root, "GM") or "1") != "1":
        raise BadRecord(f"it is not Go, but GM[{kind:.20}]")
    if set((size := _text(root, "SZ") or "19").split(":")) != {str(go.size)}:
        raise BadRecord(f"its board has size {size:.20}, not {go.size}")
    root["SZ"] = [str(go.size).encode()]
    board = Board(go.size)
    moves = list(_moves(sgf.Sgf_game.from_coarse_game_tree(tree, "UTF-8"), board))
    # Some programs write a handicap as moves of Black's.
    handicap = next((index for index, (colour, _) in enumerate(moves) if colour == "w"), 0)
    handicap *= handicap > 1
    if not board.apply_setup([point for _, point in moves[:handicap] if point], [], []):
        raise BadRecord("its set-up leaves stones without a liberty")
    opening = go.setup(board, moves[handicap][0] if moves else "b")
    state = game.rules.new_initial_state()
    for action in opening:
        if not state.is_terminal():
            state.apply_action(action)
    for number, (colour, point) in enumerate(moves[handicap:], handicap + 1):
        if not state.is_terminal() and COLOURS[state.current_player()] != colour:
            state.apply_action(go.pass_action)
        if state.is_terminal():
            break
        if (action := go.action(point)) not in state.legal_actions():
            raise BadRecord(f"move {number}, {colour.upper()} {go.vertex(action)}, is illegal")
        state.apply_action(action)
    results = (_text(node, "RE") for node in sgf_grammar.main_sequence_iter(tree) if "RE" in node)
    history = state.history()
    return Record(
        history=history, opening=min(len(opening), len(history)), returns=_returns(next(results, ""))
    )


def _text(node: dict[str, list[bytes]], key: str) -> str:
    return node.get(key, [b""])[0].decode().strip()


def _moves(tree: Any, board: Board) -> Iterator[tuple[str, Point | None]]:
    """Puts the set-up stones on the board."""
    played, edited = 0, False
    for node in tree.main_sequence_iter():
        try:
            stones, (colour, point) = node.get_setup_stones(), node.get_move()
        except ValueError:
            raise BadRecord(f"move {played + 1}, or a stone set up before it, is off the board") from None
        edited |= any(stones) and played > 0  # harmless at the end, where some programs take dead stones off
        if edited and colour and not any(stones):
            raise BadRecord(f"stones are added or removed before move {played + 1}")
        if any(stones) and not played and not board.apply_setup(*stones):
            raise BadRecord("its set-up leaves stones without a liberty")
        if node.has_property("B") and node.has_property("W"):
            raise BadRecord(f"move {played + 1} is both Black's and White's")
        if colour:
            played += 1
            yield colour, point


def _returns(result: str) -> list[float] | None:
    if not (found := _RESULT.match(result.lower())):
        return None
    return {"b": [1.0, -1.0], "w": [-1.0, 1.0], None: [0.0, 0.0]}[found["winner"]]


def encode(record: Record, game: OpenSpielForm) -> bytes:
    go = GoNotation.of(game.rules)
    tree = sgf.Sgf_game(go.size)
    header = {"KM": go.komi, "RU": "Chinese", "RE": _result(record, go)}
    for key, value in (header | dict(zip(("PB", "PW"), record.players, strict=False))).items():
        tree.root.set(key, value)
    for index, action in enumerate(record.history):
        node = tree.extend_main_sequence()
        node.set_move(COLOURS[index % 2], go.point(action))
        if comment := record.comment(index, index % 2, go.vertex):
            node.set("C", comment)
    return tree.serialise()


def _result(record: Record, go: GoNotation) -> str:
    if record.returns is None:
        return "?"
    if not record.returns[0]:
        return "0"
    if record.ending == "rules":
        return result_text(go.board(record.history).area_score() - go.komi)
    return f"{'B' if record.returns[0] > 0 else 'W'}+{'R' * (record.ending == 'resignation')}"
