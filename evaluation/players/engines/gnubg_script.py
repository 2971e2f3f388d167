"""Runs inside GNU Backgammon's own Python. Each line of input is a question in JSON, and gets a line in reply."""

import json
import sys


def serve() -> None:
    import gnubg

    gnubg.command("set threads 1")
    for line in sys.stdin:
        board, dice, plies, match_length = json.loads(line)
        cube = gnubg.cubeinfo(1, -1, 1, match_length, (0, 0), 0, 0) | {"jacoby": 0}
        context = {"cubeful": 0, "plies": plies, "deterministic": 1, "prune": 1, "noise": 0.0}
        move = gnubg.findbestmove(tuple(map(tuple, board)), cube, context, tuple(dice))
        print("\nmove", json.dumps(move), flush=True)


if __name__ == "__main__":
    serve()
