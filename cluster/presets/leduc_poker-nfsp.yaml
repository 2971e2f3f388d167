game: leduc_poker
algorithm: {kind: nfsp, anneal_steps: 20_000, anticipation: 0.3, weight_averaging: 0.05}
stop: {nash_conv: 0.25, seconds: 300}
