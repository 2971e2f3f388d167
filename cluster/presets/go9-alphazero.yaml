game: go(board_size=9,komi=7.5)
algorithm:
  kind: alphazero
  search: {kind: gumbel, simulations: 16, c_scale: 1}
  final_targets: {ownership: 1.5, score: 0.5}
  resign_at: 0.95
  opening_moves: 4
  optimizer: muon
  batch_size: 256
  reuse: 4
  learning_rate: 0.005
  final_rate: 0.05
  weight_decay: 0.04
network: {kind: boardnet, width: 32, depth: 4, global_pooling: true}
workers: {count: 2, batch: 64}
evaluator: {games: 100, opponents: 2}
stop: {seconds: 7200}
