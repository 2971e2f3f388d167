game: gym:CartPole-v1
algorithm:
  kind: ./ppo.py:PPO
  reward_scale: 0.3
stop: {mean_return: 475, seconds: 180}
