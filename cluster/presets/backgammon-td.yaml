game: backgammon
algorithm:
  kind: td
  epsilon: 0  # the dice explore
  optimizer: muon
  batch_size: 2048
  reuse: 2
  learning_rate: 0.01
  final_rate: 0.05
  replay_size: 500000
network: {kind: mlp, first_width: 192, width: 32, depth: 2}
workers: {count: 2}
stop: {seconds: 600}
