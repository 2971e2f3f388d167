game: othello
algorithm:
  kind: alphazero
  search: {kind: gumbel, simulations: 16}
workers: {count: 2}
stop: {seconds: 600}
