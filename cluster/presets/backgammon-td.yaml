game: backgammon
algorithm:
  kind: td
  epsilon: 0  # the dice explore
  replay_size: 400000  # more memory than the default may take
evaluator: {games: 100, opponents: 1}
stop: {seconds: 600}
