game: othello
algorithm:
  kind: alphazero
  search: {kind: gumbel, simulations: 16, c_scale: 2}
  optimizer: muon
  batch_size: 2048
  reuse: 4
  learning_rate: 0.01
  final_rate: 0.1
  weight_decay: 0.04
  value_weight: 5
  weight_averaging: 0.02
network: {kind: mlp, first_width: 256, width: 128, depth: 3}
stop: {seconds: 600}
