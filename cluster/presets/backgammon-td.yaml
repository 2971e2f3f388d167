game: backgammon
algorithm:
  kind: td
  epsilon: 0  # the dice explore
  optimizer: muon
  batch_size: 2048
  reuse: 2
  learning_rate: 0.01
  final_rate: 0.03
  weight_decay: 0.02
  replay_size: 500000
network: {kind: mlp, first_width: 192, width: 32, depth: 2}
workers: {count: 2, precision: int8}
evaluator: {games: 100, opponents: 1}
stop: {seconds: 600}
