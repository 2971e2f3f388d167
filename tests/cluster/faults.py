"""Harming a real run, and finding what it leaves behind. For the tests and the fault script."""

import contextlib
import os
import pty
import signal
import subprocess
import threading
from pathlib import Path

import psutil

from tests.cluster.local_cluster import BIN, is_alive, wait_for

_MARKER = "SELFPLAY_TEST_FAULTS"


class Sandbox:
    """Processes started with `environment` can be given faults, and keep their temporary files in `tmp`."""

    def __init__(self, folder):
        self.folder, self.tmp = folder, folder / "tmp"
        self.tmp.mkdir()
        path = [str(Path(__file__).with_name("injected")), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.environment = {
            _MARKER: str(folder),
            "PYTHONPATH": os.pathsep.join(path),
            "TMPDIR": str(self.tmp),
            "SPT_NOENV": "1",  # keeps the marker readable in a process that sets its title
        }

    def inject(self, pid, role, how):
        """Makes an actor's next play, save or evaluation `raise`, `exit` or `hang`."""
        draft = self.folder / "draft"
        draft.write_text(f"{role} {how}")
        draft.rename(self.folder / f"order-{pid}")

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get(_MARKER) == str(self.folder) and is_alive(process):
                    found.append(process)
        return found

    def find(self, name):
        """One of Ray's own processes: `raylet` or `gcs_server`."""
        (found,) = (process for process in self.processes() if _name(process) == name)
        return found

    def leftovers(self):
        # A `LocalCluster`'s head is killed, and its Ray dashboard then leaves a folder of `multiprocessing`.
        files = [path for path in self.tmp.iterdir() if not path.name.startswith("pymp-")]
        return [*self.processes(), *files]

    def assert_nothing_is_left(self):
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: not self.leftovers(), "a clean end", seconds=30)
        assert not (left := self.leftovers()), f"Left behind: {left}"

    def close(self):
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def _name(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.name()


class InTerminal:
    """A `selfplay` command that prints to a terminal of its own."""

    def __init__(self, sandbox, *arguments, nohup=False):
        self._terminal, inside = pty.openpty()
        self.process = subprocess.Popen(
            # With its output on a terminal, `nohup` itself would send that to a file.
            [*(["sh", "-c", 'trap "" HUP; exec "$0" "$@"'] if nohup else []), BIN / "selfplay", *arguments],
            env=os.environ | sandbox.environment | {"TERM": "xterm"},  # on which progress is redrawn
            stdin=inside,
            stdout=inside,
            stderr=inside,
            start_new_session=True,
        )
        os.close(inside)
        self.printed = b""
        self._closing = threading.Event()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with contextlib.suppress(OSError):
            while not self._closing.is_set() and (data := os.read(self._terminal, 4096)):
                self.printed += data
        os.close(self._terminal)

    def hang_up(self):
        """As when its window is closed: writes fail, and the shell sends SIGHUP to the whole group."""
        self._closing.set()
        self._reader.join()
        os.killpg(self.process.pid, signal.SIGHUP)
