game: gym:CartPole-v1
algorithm: {kind: dqn, anneal_steps: 10_000}
stop: {mean_return: 475, seconds: 180}
