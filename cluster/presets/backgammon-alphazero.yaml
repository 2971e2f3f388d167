game: backgammon
algorithm:
  kind: alphazero
  # Moves differ by hundredths, which Gumbel noise would drown at the usual c_scale.
  search: {kind: gumbel, simulations: 16, considered_actions: 64, c_scale: 30, afterstates: true}
  outcome_weight: 0.8
  value_weight: 200  # or 1,352 logits take the network over
  optimizer: muon
  batch_size: 512
  reuse: 2
  learning_rate: 0.006
  final_rate: 0.05
  weight_averaging: 0.01
  replay_size: 100000
network: {kind: mlp, first_width: 96, width: 32, depth: 2}
workers: {batch: 256}
evaluator: {games: 100, opponents: 1}
stop: {seconds: 600}
