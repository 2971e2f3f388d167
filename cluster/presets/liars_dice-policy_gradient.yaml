game: liars_dice
algorithm:
  kind: policy_gradient
  epsilon: 0
  shared_epsilon: 0.1  # a random bid mostly leads where good play never goes
  anneal_steps: 2500
network: {width: 64}
stop: {nash_conv: 0.04, seconds: 300}
