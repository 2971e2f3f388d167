game: gym:CartPole-v1
algorithm: {kind: dqn, anneal_steps: 5000, discount: 0.995, n_steps: 10, target_period: 25}
stop: {mean_return: 475, seconds: 180}
