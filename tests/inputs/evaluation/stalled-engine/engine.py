"""A GTP engine that passes, and stalls from its third start on. STARTS is a file in which it counts them."""

import os
import sys
import time

with open(os.environ["STARTS"], "a") as starts:
    starts.write("x")
stalls = os.path.getsize(os.environ["STARTS"]) > 2
for line in sys.stdin:
    command = (line.split() or [""])[0]
    if command == "genmove" and stalls:
        time.sleep(60)
    answers = {"genmove": "pass", "name": "mock", "protocol_version": "2", "known_command": "false"}
    print("=", answers.get(command, ""), end="\n\n", flush=True)
    if command == "quit":
        break
