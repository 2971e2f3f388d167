game: tic_tac_toe
network:
  kind: ./transformer.py:Transformer
  args: {width: 32, layers: 2}
algorithm:
  kind: alphazero
  search: {simulations: 16}
  opening_moves: 6
  batch_size: 256
  replay_size: 50000
stop: {nash_conv: 0, seconds: 240}
