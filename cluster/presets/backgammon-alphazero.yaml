# Dice make deep search worth little, so many games with few simulations learn fastest.
game: backgammon
algorithm:
  kind: alphazero
  search: {kind: gumbel, simulations: 4, considered_actions: 4, q_range: tree}
  reuse: 4
  batch_size: 256
  learning_rate: 0.003
  final_rate: 0.1
  weight_decay: 0.3
  weight_averaging: 0.005
network: {width: 128}
workers: {count: 2, batch: 128}
stop: {seconds: 300}
