game: ./high_roll.py:HighRoll
stop: {seconds: 60, nash_conv: 0.02}
