game: kuhn_poker
algorithm: {kind: policy_gradient, phase_steps: 8}  # a closer fit in each phase needs fewer games
stop: {nash_conv: 0.02, games: 500000}
