game: kuhn_poker
algorithm: {kind: policy_gradient}
network: {width: 64}
stop: {nash_conv: 0.02, games: 500000}
