game: ./five_in_a_row.py:FiveInARow
stop: {seconds: 300}
