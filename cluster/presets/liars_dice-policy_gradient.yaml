game: liars_dice
algorithm:
  kind: policy_gradient
  epsilon: 0
  shared_epsilon: 0.1
  average_power: 1
  anneal_steps: 2500
stop: {nash_conv: 0.04, seconds: 300}
