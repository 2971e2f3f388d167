"""Gambit's game files, rewritten in the small part of their syntax that OpenSpiel reads correctly."""

from selfplay.games.openspiel.gambit.extensive import plain_efg
from selfplay.games.openspiel.gambit.strategic import plain_nfg

__all__ = ["plain_efg", "plain_nfg"]
