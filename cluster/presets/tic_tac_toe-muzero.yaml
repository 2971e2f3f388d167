game: tic_tac_toe
algorithm:
  kind: muzero
  search: {simulations: 16}
  unroll_steps: 3
  opening_moves: 6
  anneal_steps: 3000
stop: {nash_conv: 0, seconds: 180}
