game: gym:CartPole-v1
algorithm:
  kind: muzero
  search: {simulations: 8}
  unroll_steps: 3
  anneal_steps: 3500
stop: {mean_return: 475, seconds: 300}
