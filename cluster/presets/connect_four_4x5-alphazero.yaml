# Trains until the evaluator proves, over all 3.9 million positions, that nothing can beat the network without search.
game: connect_four(rows=4,columns=5)
algorithm:
  kind: alphazero
  search: {simulations: 48, c_scale: 0.3, look_ahead: false}
  optimizer: muon
  batch_size: 2048
  reuse: 4
  learning_rate: 0.02
  anneal_steps: 20000
  final_rate: 0.1
  weight_decay: 0.02
  value_weight: 1
  weight_averaging: 0.01
network: {kind: mlp, first_width: 256, width: 128, depth: 3, inputs: lines}
workers: {batch: 512}
stop: {nash_conv: 0, seconds: 1800}
