# Its target takes minutes, so it has the rates and batches of a long run.
game: leduc_poker
algorithm:
  kind: policy_gradient
  step_size: 2
  regularization: 0.005
  final_regularization: 0.0005
  epsilon: 0
  shared_epsilon: 0.46
  learning_rate: 0.006
  average_learning_rate: 0.003
  average_power: 1
  batch_size: 4096
  moves_per_update: 32768
  anneal_steps: 4000
stop: {nash_conv: 0.04, seconds: 300}
