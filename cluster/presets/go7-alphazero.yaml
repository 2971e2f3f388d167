game: go(board_size=7,komi=8.5)
algorithm: {kind: alphazero}
evaluator: {games: 100, opponents: 2}
stop: {seconds: 1800}
