"""The forms that a game is compiled into for exact evaluation."""
