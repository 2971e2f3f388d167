game: backgammon
algorithm:
  kind: td
  epsilon: 0  # the dice explore
  outcome_weight: 0.8
  final_outcome_weight: 0.3
  optimizer: muon
  batch_size: 1024
  reuse: 2
  learning_rate: 0.005
  final_rate: 0.04
  weight_decay: 0.05
  weight_averaging: 0.005
  replay_size: 400000
network: {kind: mlp, first_width: 160, width: 48, depth: 2}
workers: {count: 2}
evaluator: {games: 100, opponents: 1}
stop: {seconds: 600}
