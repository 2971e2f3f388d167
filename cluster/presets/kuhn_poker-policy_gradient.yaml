game: kuhn_poker
algorithm: {kind: policy_gradient}
stop: {nash_conv: 0.02, games: 500000}
