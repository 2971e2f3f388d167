"""A program that is spoken to in lines of text, and that never outlives us."""

import contextlib
import os
import selectors
import shutil
import signal
import subprocess
import tempfile
import time

from selfplay.errors import InputError

DEBIAN_GAMES = "/usr/games"
_LONGEST_LINE = 2**20
_QUOTED_BYTES = 400


class EngineError(OSError):
    """An engine died, stalled or broke the rules."""


class EngineProcess:
    def __init__(self, name: str, command: list[str], seconds: float) -> None:
        """It has `seconds` to answer each line that it is sent."""
        self._name, self.seconds = name, seconds
        path = os.pathsep.join([*os.get_exec_path(), DEBIAN_GAMES])
        if (program := shutil.which(os.path.expanduser(command[0]), path=path)) is None:
            raise InputError(
                f"{name}: there is no program {command[0]} on PATH or in {DEBIAN_GAMES}. "
                "Install it, or give its full path."
            )
        with contextlib.ExitStack() as stack:
            self._errors = stack.enter_context(tempfile.TemporaryFile())
            # The guard kills its process group when our end of its pipe closes, so even if we are killed.
            guard = ["/bin/sh", "-c", "read line; kill -s KILL 0"]
            group = stack.enter_context(subprocess.Popen(guard, stdin=subprocess.PIPE, process_group=0)).pid
            try:
                self._process = subprocess.Popen(
                    [program, *command[1:]],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._errors,
                    process_group=group,
                )
            except OSError as error:
                raise InputError(f"{name}: cannot start {program}: {error.strerror}.") from None
            stack.enter_context(self._process)
            stack.callback(self._process.kill)
            stack.callback(os.killpg, group, signal.SIGKILL)
            assert self._process.stdin and self._process.stdout
            self._input, self._output = self._process.stdin.fileno(), self._process.stdout.fileno()
            os.set_blocking(self._input, False)
            self.close = stack.pop_all().close
        self._unread, self._asked, self._deadline = b"", "", 0.0

    def send(self, line: str) -> None:
        self._asked, self._deadline = line, time.monotonic() + self.seconds
        unsent = f"{line}\n".encode()
        while unsent:
            self._wait(self._input, selectors.EVENT_WRITE)
            try:
                unsent = unsent[os.write(self._input, unsent) :]
            except BrokenPipeError:
                raise self._death() from None

    def read(self) -> str:
        """The next line, stripped."""
        while b"\n" not in self._unread:
            self._wait(self._output, selectors.EVENT_READ)
            if not (more := os.read(self._output, 2**16)):
                raise self._death()
            self._unread += more
            if len(self._unread) > _LONGEST_LINE:
                raise self.error("sent a line of over 1 MiB")
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode(errors="replace").strip()

    def error(self, what: str) -> EngineError:
        size = os.fstat(self._errors.fileno()).st_size
        tail = os.pread(self._errors.fileno(), _QUOTED_BYTES, max(0, size - _QUOTED_BYTES))
        words = " ".join(tail.decode(errors="replace").split())
        return EngineError(f"{self._name} {what}." + (f" Its standard error ends: {words}" if words else ""))

    def _wait(self, pipe: int, event: int) -> None:
        left = self._deadline - time.monotonic()
        with selectors.PollSelector() as selector:
            selector.register(pipe, event)
            if left <= 0 or not selector.select(left):
                raise self.error(f"did not answer '{self._asked:.60}' within {self.seconds:g} s")

    def _death(self) -> EngineError:
        try:
            how = f"exited with status {self._process.wait(1)}"
        except subprocess.TimeoutExpired:
            how = "closed its input or output"
        return self.error(f"{how} before it answered '{self._asked:.60}'")
