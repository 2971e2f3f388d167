"""A faulty engine: `scripted_engine.py FAULT PID_FILE`. It speaks enough GTP and UCI to be asked for a move."""

import os
import subprocess
import sys
import time

fault, pid_file = sys.argv[1:]
child = subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
with open(pid_file, "w") as file:
    file.write(f"{os.getpid()} {child.pid}")

for line in sys.stdin:
    command = line.split()[0]
    if command in ("genmove", "go"):
        if fault == "dies":
            sys.exit("out of memory")
        if fault == "stalls":
            time.sleep(600)
        while fault == "babbles":
            print("info" if command == "go" else "")
        print(f"bestmove {fault}" if command == "go" else f"= {fault}\n", flush=True)
    elif command in ("uci", "isready"):
        print("uciok" if command == "uci" else "readyok", flush=True)
    elif command not in ("ucinewgame", "position"):
        print("? unacceptable size\n" if fault == "refuses" and command == "boardsize" else "=\n", flush=True)
