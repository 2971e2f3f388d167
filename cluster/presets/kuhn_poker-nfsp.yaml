game: kuhn_poker
algorithm:
  kind: nfsp
  anneal_steps: 20_000
  moves_per_batch: 8192
  batch_size: 2048
  replay_size: 10000
  learning_rate: 0.003
stop: {nash_conv: 0.05, seconds: 60}
