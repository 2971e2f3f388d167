game: leduc_poker
algorithm:
  kind: nfsp
  learning_rate: 0.01
  replay_size: 30000
  moves_per_batch: 32768
  average_batch_size: 2048
network: {width: 64}
stop: {nash_conv: 0.25, seconds: 300}
