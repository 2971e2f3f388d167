game: othello
algorithm:
  kind: alphazero
  search: {kind: gumbel, simulations: 16, c_scale: 1}
  final_rate: 0.15
  anneal_steps: 70_000
network: {width: 192}
workers: {count: 2}
stop: {seconds: 600}
