"""OpenSpiel's games, played through pyspiel."""
