"""Ends an embedded Ray's processes and deletes its folder, even when the command that started it is killed.

Runs as `python janitor.py FOLDER`, and acts once its standard input closes. It imports none of the project.
"""

import contextlib
import os
import shutil
import sys
import time

MARKER = "SELFPLAY_RAY_FOLDER"
"""Every process of that Ray inherits this variable, so it also finds those whose parent has died."""
_PATIENCE_SECONDS = 10


def clean_up(folder: str) -> None:
    import psutil

    deadline, found = time.monotonic() + _PATIENCE_SECONDS, True
    while found and time.monotonic() < deadline:  # one may start another before it dies
        found = False
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get(MARKER) == folder:
                    process.kill()
                    found = True
        time.sleep(0.02 * found)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    clean_up(sys.argv[1])
