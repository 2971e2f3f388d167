"""Batched tree search: PUCT, Gumbel and the regularised policy over one tree layout."""

from selfplay.search.policy import SearchPolicy
from selfplay.search.settings import SearchSettings
from selfplay.search.tree.searcher import Searcher, SearchResult

__all__ = ["SearchPolicy", "SearchResult", "SearchSettings", "Searcher"]
