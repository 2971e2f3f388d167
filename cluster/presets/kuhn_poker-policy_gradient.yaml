game: kuhn_poker
algorithm:
  kind: policy_gradient
  moves_per_batch: 8192
  batch_size: 512
  phase_steps: 8
  anneal_steps: 1000
network: {width: 64}
stop: {nash_conv: 0.02, seconds: 60}
