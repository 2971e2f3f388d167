game: hex(board_size=5)
algorithm: {kind: alphazero}
stop: {seconds: 120}
