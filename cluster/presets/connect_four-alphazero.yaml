game: connect_four
algorithm:
  kind: alphazero
  search: {kind: gumbel, simulations: 32}
network: {kind: mlp, width: 256, depth: 2}
workers: {count: 2}
stop: {seconds: 600}
