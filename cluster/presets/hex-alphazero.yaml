game: hex(board_size=5)
algorithm:
  kind: alphazero
  search: {kind: gumbel, simulations: 32}
workers: {count: 2}
stop: {seconds: 120}
