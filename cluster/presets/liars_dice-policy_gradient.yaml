game: liars_dice
algorithm: {kind: policy_gradient, anneal_steps: 4000}
network: {width: 64}
stop: {nash_conv: 0.04, seconds: 300}
