game: connect_four
algorithm:
  kind: muzero
  search: {simulations: 32, c_scale: 0.2}
  unroll_steps: 2
  latent_size: 96
  learning_rate: 0.015
  batch_size: 1024
  reuse: 3
  value_weight: 2
  weight_decay: 0.03
  weight_averaging: 0.02
network: {width: 128, depth: 1}  # a shallow representation keeps the dynamics easy to learn
stop: {seconds: 600}
