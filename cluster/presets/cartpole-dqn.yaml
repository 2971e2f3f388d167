game: gym:CartPole-v1
algorithm: {kind: dqn}
stop: {mean_return: 475, seconds: 180}
