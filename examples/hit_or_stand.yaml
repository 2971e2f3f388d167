game: ./hit_or_stand.py:HitOrStand
stop: {seconds: 120, nash_conv: 0.02}
