"""Go records in the Smart Game Format, through sgfmill."""

import codecs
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
# Programs name a standard and write Windows' extension of it.
_EXTENDED = {"gb2312": "gb18030", "gbk": "gb18030", "euc_kr": "cp949", "shift_jis": "cp932", "big5": "cp950"}
_NAME_THE_ENCODING = "Name the file's encoding, as in CA[Shift_JIS], CA[GBK] or CA[Big5], or save it as UTF-8"
_FIRST_NODE_UNMARKED = re.compile(r"\((?=\s*[A-Z]+\[)")
# In those encodings a character's second byte can look like ] or a backslash. Read in another encoding, such a
# value runs on to the end of the next property.
_RUNS_ON = re.compile(rb"[\x80-\xff](?:\\\])?[;()\s]*[A-Z]+\[[^\[\]]*\Z")

_BLACK, _WHITE = r"\bb(?:lack)?\b|[黑黒흑]", r"\bw(?:hite)?\b|[白백]"
_WINS, _LOSES = r"\+|wins|won|[胜勝赢贏승]|$", r"resign(?:s|ed)|los(?:t|es)|[负負败敗输輸패]|投了"
_RESULT = re.compile(
    rf"(?:(?P<black>{_BLACK})|{_WHITE})(?:(?!{_BLACK}|{_WHITE}).)*?(?P<verb>{_WINS}|{_LOSES})"
)
_DRAW = re.compile(r"0$|draw|jigo|和[棋局]|平局|持碁|ジゴ|引き?分|무승부")


def split(data: bytes) -> list[sgf_grammar.Coarse_game_tree]:
    text = as_text(data)
    # A file that reads as UTF-8 was often saved again with its old CA. But ISO 2022 is all ASCII, with escapes.
    if re.search("[\ufffd\x1b]", text) and (charset := _CHARSET.search(data)):
        with contextlib.suppress(LookupError, UnicodeError):
            name = codecs.lookup(charset[1].decode()).name
            text = data.decode(_EXTENDED.get(name, name), "replace")
    try:
        return sgf_grammar.parse_sgf_collection(_FIRST_NODE_UNMARKED.sub("(;", text).encode())
    except ValueError as error:
        if found := re.fullmatch(r"error parsing game (\d+): (.*)", str(error)):
            advice = f". {_NAME_THE_ENCODING}" * ("\ufffd" in text)
            raise BadRecord(
                f"game {int(found[1]) + 1} is cut short or is not SGF ({found[2]}){advice}"
            ) from None
        raise BadRecord("it holds no SGF, which starts with (;") from None


def parse(tree: sgf_grammar.Coarse_game_tree, game: OpenSpielForm) -> Record:
    """The main line, as far as OpenSpiel's game lasts. Set-up stones become an opening."""
    go, root = GoNotation.of(game.rules), tree.sequence[0]
    for node in sgf_grammar.main_sequence_iter(tree):
        for key, values in node.items():
            if any(map(_RUNS_ON.search, values)):
                raise BadRecord(f"the text of {key} runs on into the next property. {_NAME_THE_ENCODING}")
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
    if board.is_empty() and moves and moves[0][0] == "w":
        board.apply_setup(_implied_handicap(_text(root, "HA"), go), [], [])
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


def _implied_handicap(count: str, go: GoNotation) -> list[Point]:
    """Some servers leave the stones out where they stand on the star points."""
    if not re.fullmatch(r"0*(?:[2-9]|[1-9]\d{1,2})", count):
        return []
    # Servers differ on which corner three stones leave empty.
    if int(count) == 3 or int(count) > go.most_star_points:
        raise BadRecord(f"HA[{count}] does not say where Black's handicap stones are. List them in AB")
    return go.star_points(int(count))


def _returns(result: str) -> list[float] | None:
    words = result[:200].lower()
    if _DRAW.match(words):
        return [0.0, 0.0]
    found = _RESULT.search(words)
    if "\ufffd" in words and not (found and found["verb"]):
        raise BadRecord(f"its result cannot be read. {_NAME_THE_ENCODING}")
    if not found or not (found["verb"] or words in ("b", "black", "w", "white")):
        return None
    return [1.0, -1.0] if bool(found["black"]) != bool(re.fullmatch(_LOSES, found["verb"])) else [-1.0, 1.0]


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
