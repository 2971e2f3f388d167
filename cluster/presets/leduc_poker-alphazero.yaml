# AlphaZero finds no equilibrium of poker: see leduc_poker-policy_gradient for that.
game: leduc_poker
algorithm:
  kind: alphazero
  search: {kind: gumbel, simulations: 32}
stop: {seconds: 60}
