# AlphaZero finds no equilibrium of poker: see leduc_poker-policy_gradient for that.
game: leduc_poker
algorithm:
  kind: alphazero
  batch_size: 512
  reuse: 4
  weight_averaging: 0.01
stop: {seconds: 60}
