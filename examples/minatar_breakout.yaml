# Needs MinAtar: pip install minatar
game: gym:MinAtar/Breakout-v1
network: {kind: mlp, width: 128}
algorithm:
  kind: dqn
  learning_rate: 0.001
  reuse: 4
  discount: 0.99
  n_steps: 5
  target_period: 100
  epsilon: 0.1
  final_epsilon: 0.01
  weight_averaging: 0.005
  anneal_steps: 40_000
  moves_per_batch: 1024
workers: {batch: 64}
stop: {mean_return: 15, seconds: 900}
