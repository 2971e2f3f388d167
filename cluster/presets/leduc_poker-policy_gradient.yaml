game: leduc_poker
algorithm:
  kind: policy_gradient
  step_size: 2  # most pots are far below the largest, 13 chips
  phase_steps: 4
  regularization: 0.005
  final_regularization: 0.0005
  epsilon: 0
  moves_per_update: 32768
  anneal_steps: 4000
network: {width: 64}
stop: {nash_conv: 0.04, seconds: 300}
