game: connect_four
algorithm:
  kind: alphazero
  search: {kind: gumbel, simulations: 32, c_scale: 0.45, prior_temperature: 1.25}
  opening_moves: 14
  resign_at: 0.9
  optimizer: muon_adam
  muon_block: 64
  batch_size: 4096
  reuse: 4
  learning_rate: 0.02
  final_rate: 0.05
  weight_decay: 0.04
  value_weight: 3
  weight_averaging: 0.008
  replay_size: 4000000
network: {kind: mlp, first_width: 384, width: 128, depth: 3, inputs: lines}
stop: {seconds: 600}
