# The demo: trains until the evaluator proves that nothing can beat the network without search.
game: tic_tac_toe
algorithm:
  kind: alphazero
  search: {kind: gumbel, simulations: 16}
  opening_moves: 6
  batch_size: 256
  replay_size: 50000
workers: {count: 1}
stop: {nash_conv: 0, seconds: 120}
