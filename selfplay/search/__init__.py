"""Batched tree search: PUCT, Gumbel and the regularised policy over one tree layout."""

from selfplay.search.policy import SearchPolicy
from selfplay.search.searcher import Searcher, SearchResult
from selfplay.search.settings import SearchSettings

__all__ = ["SearchPolicy", "SearchResult", "SearchSettings", "Searcher"]
