# Dice make deep search worth little, so many games with few simulations learn fastest.
game: backgammon
algorithm:
  kind: alphazero
  search: {kind: gumbel, simulations: 8, considered_actions: 8, q_range: tree}
  outcome_weight: 0.7
  reuse: 4
network: {width: 128}
workers: {count: 2, batch: 64}
stop: {seconds: 600}
