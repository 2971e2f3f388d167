game: liars_dice
algorithm: {kind: policy_gradient, anneal_steps: 5000}
network: {width: 64}
stop: {nash_conv: 0.1, seconds: 300}
