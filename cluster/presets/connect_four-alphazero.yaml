game: connect_four
algorithm:
  kind: alphazero
  search: {kind: gumbel, simulations: 48}
  optimizer: muon
  batch_size: 4096
  learning_rate: 0.02
  final_rate: 0.1
  weight_decay: 0.04
  value_weight: 3
  weight_averaging: 0.02
network: {kind: mlp, first_width: 384, width: 128, depth: 3, inputs: lines}
workers: {count: 2}
stop: {seconds: 600}
