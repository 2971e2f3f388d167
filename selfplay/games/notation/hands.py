"""Kuhn poker, Leduc poker and Liar's Dice as their players speak of them. OpenSpiel gives numbers."""

from dataclasses import dataclass

import pyspiel

_RANKS = ["2", "3", "4", "5", "6", "7", "8", "9", "10", "jack", "queen", "king"]
_SUITS = ["spades", "hearts"]
_COUNTS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_LEDUC_RAISES = (2, 4)


@dataclass(frozen=True)
class Hand:
    """What one seat may know."""

    kind: str
    """`cards` or `dice`."""
    holdings: list[list[str | None]]
    """Each seat's, with None for one that is face down."""
    public: list[str]
    stakes: list[int]
    """What each seat has put in the pot. Empty for dice."""
    moves: list[str]

    def describe(self, seat: int) -> str:
        own = ", ".join(filter(None, self.holdings[seat]))
        parts = [
            f"{'dice' if self.kind == 'dice' else 'holds'} {own}",
            *(f"board {card}" for card in self.public),
        ]
        parts += [f"after {', '.join(self.moves)}"] * bool(self.moves)
        parts += [f"stakes {' to '.join(map(str, self.stakes))}"] * bool(self.stakes)
        for other, holding in enumerate(self.holdings):
            if other != seat and all(holding):
                parts.append(f"player {other} shows {', '.join(filter(None, holding))}")
        return "; ".join(parts)


def hand_of(state: pyspiel.State, seat: int) -> Hand | None:
    """None in any other game."""
    name = _name(state)
    return None if name is None else _dice(state, seat) if name == "liars_dice" else _cards(state, seat)


def move_name(state: pyspiel.State, action: int) -> str:
    """In any game."""
    name, player = _name(state), state.current_player()
    if name is None or state.is_chance_node():
        text = state.action_to_string(player, action)
        is_backgammon = state.get_game().get_type().short_name == "backgammon"
        return text.removeprefix(f"{action} - ") if is_backgammon else text
    if name == "liars_dice":
        return _bid(state.action_to_string(player, action))
    stakes = _cards(state, player).stakes
    return _bet(name, action, owes=stakes[player] < max(stakes))


def _name(state: pyspiel.State) -> str | None:
    game = state.get_game()
    name = game.get_type().short_name
    if name not in ("kuhn_poker", "leduc_poker", "liars_dice") or game.get_parameters().get("action_mapping"):
        return None
    return name


def _bet(game: str, action: int, owes: bool) -> str:
    if game == "kuhn_poker":
        return (("check", "bet"), ("fold", "call"))[owes][action]
    return ("fold", "call" if owes else "check", "raise")[action]


def _cards(state: pyspiel.State, seat: int) -> Hand:
    game = state.get_game()
    name, players = game.get_type().short_name, game.num_players()
    has_suits = name == "leduc_poker" and not game.get_parameters()["suit_isomorphism"]
    ranks = _RANKS[-players - 1 :]
    dealt, moves, stakes, folded = [], [], [1] * players, set()
    for entry in state.full_history():
        player, action = entry.player, entry.action
        if player < 0:
            dealt.append(f"{ranks[action // 2]} of {_SUITS[action % 2]}" if has_suits else ranks[action])
            moves += ["then"] * (len(dealt) > players)
            continue
        moves.append(word := _bet(name, action, owes=stakes[player] < max(stakes)))
        if word == "fold":
            folded.add(player)
        else:
            stakes[player] = max(stakes) + {"bet": 1, "raise": _LEDUC_RAISES[len(dealt) > players]}.get(
                word, 0
            )
    shown = set(range(players)) - folded if state.is_terminal() and len(folded) < players - 1 else set()
    holdings = [
        [card if each == seat or each in shown else None] for each, card in enumerate(dealt[:players])
    ]
    words = ", ".join(moves).replace("then, ", "then ").removesuffix(", then")
    return Hand("cards", holdings, dealt[players:], stakes, words.split(", ") if moves else [])


def _dice(state: pyspiel.State, seat: int) -> Hand:
    game, history = state.get_game(), state.full_history()
    settings = game.get_parameters()
    faces = iter(str(entry.action + 1) for entry in history if entry.player < 0)
    holdings: list[list[str | None]] = []
    for player in range(game.num_players()):
        own = sorted(next(faces) for _ in range(settings.get(f"numdice{player}", settings["numdice"])))
        holdings.append([face if player == seat or state.is_terminal() else None for face in own])
    bids = [
        _bid(state.action_to_string(entry.player, entry.action)) for entry in history if entry.player >= 0
    ]
    return Hand("dice", holdings, [], [], bids)


def _bid(text: str) -> str:
    count, dash, face = text.partition("-")
    if not dash:
        return text.lower()
    return f"{_COUNTS[int(count) - 1] if int(count) <= len(_COUNTS) else count} {face}{'s' * (count != '1')}"
