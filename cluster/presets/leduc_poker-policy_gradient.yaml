game: leduc_poker
algorithm:
  kind: policy_gradient
  step_size: 2.5  # most pots are far below the largest, 13 chips
  regularization: 0.01
  final_regularization: 0.001
  epsilon: 0
  anneal_steps: 6000
network: {width: 64}
stop: {nash_conv: 0.04, seconds: 300}
