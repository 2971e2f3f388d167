game: go(board_size=9,komi=7.5)
algorithm: {kind: alphazero}
evaluator: {games: 100, opponents: 2}
stop: {seconds: 7200}
