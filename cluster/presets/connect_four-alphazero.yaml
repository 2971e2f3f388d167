game: connect_four
algorithm:
  kind: alphazero
  search: {kind: gumbel, simulations: 32}
  learning_rate: 0.005
  final_rate: 0.1
  anneal_steps: 50_000
  weight_decay: 0.1
  weight_averaging: 0.005
network: {kind: mlp, width: 192, depth: 2, inputs: lines}
workers: {count: 2}
stop: {seconds: 600}
