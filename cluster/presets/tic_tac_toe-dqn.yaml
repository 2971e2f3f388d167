game: tic_tac_toe
algorithm:
  kind: dqn
  learning_rate: 0.002
  final_epsilon: 0.5  # NashConv tests every position, not only those of good play
  opening_moves: 6
  batch_size: 256
  replay_size: 100000
stop: {nash_conv: 0, seconds: 60}
