game: leduc_poker
algorithm: {kind: policy_gradient}
stop: {nash_conv: 0.04, seconds: 300}
