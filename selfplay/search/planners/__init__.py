"""The kinds of search that choose a move."""
