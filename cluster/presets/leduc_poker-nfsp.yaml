game: leduc_poker
algorithm:
  kind: nfsp
  anneal_steps: 20_000
  learning_rate: 0.005
  batch_size: 4096
  replay_size: 16000
  moves_per_batch: 32768
  average_batch_size: 1024
  anticipation: 0.3
  weight_averaging: 0.05
network: {width: 64}
stop: {nash_conv: 0.25, seconds: 300}
