game: leduc_poker
algorithm:
  kind: policy_gradient
  step_size: 2.5  # most pots are far below the largest, 13 chips
  regularization: 0.01
  final_regularization: 0.001
  anneal_steps: 8000
  final_rate: 0.15
  batch_size: 4096
network: {width: 64}
stop: {nash_conv: 0.1, seconds: 300}
