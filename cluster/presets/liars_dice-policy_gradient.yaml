game: liars_dice
algorithm:
  kind: policy_gradient
  phase_steps: 8
  epsilon: 0
  shared_epsilon: 0.1
  learning_rate: 0.006
  average_learning_rate: 0.003
  average_power: 1
  batch_size: 4096
  anneal_steps: 2500
stop: {nash_conv: 0.04, seconds: 300}
