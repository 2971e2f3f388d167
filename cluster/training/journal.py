"""What the coordinator tells the world: its status, which is also its heartbeat, and its events."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any

from cluster.runs.control import Superseded, listen_for_stops, write_status
from cluster.runs.reader import Run
from cluster.runs.status import LOST_AFTER_SECONDS, Process, Progress, State, Status
from cluster.runs.tables import TableWriter
from cluster.storage import StorageError
from cluster.training.ending import Ending, explain
from selfplay.errors import InputError

_HEARTBEAT_SECONDS = 1.0
# Deleted to make room for the last status and event when the disk is full.
_RESERVE_FILE = "reserve"
_RESERVE_BYTES = 128 * 1024


class Journal:
    """A thread writes the heartbeat, so that it goes on while Ray starts."""

    def __init__(
        self,
        run: Run,
        attempt: int,
        show: Callable[[Status], None] = lambda _: None,
        say: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._run = run
        self.attempt = attempt
        self._show = show
        self._say = say
        self._events = TableWriter(run.folder, "events")
        self._closing = threading.Event()
        self._error: Exception | None = None
        self._heartbeat = threading.Thread(target=self._beat, daemon=True)
        self.status = run.status()
        self.update(
            state="running",
            phase="starting",
            reason=None,
            coordinator=Process.current(),
            lost_after=LOST_AFTER_SECONDS,
        )

    def record_attempt(self, where: str, train: Callable[[], Ending]) -> tuple[Status, BaseException | None]:
        """Calls `train`, and records how it ends, whatever ends it. Returns the last status, and what it raised."""
        try:
            self.open()
            self.log("start", f"{'Starting' if self.attempt == 1 else 'Resuming'} {self._run.name} {where}.")
            ending = train()
        except KeyboardInterrupt as error:
            return self.close("stopped", "Stopped without waiting for a last checkpoint."), error
        except (Exception, SystemExit) as error:
            return self.close("failed", explain(error), bad_input=isinstance(error, InputError)), error
        return self.close(*ending), None

    def open(self) -> None:
        self._heartbeat.start()
        self._run.folder.write(_RESERVE_FILE, bytes(_RESERVE_BYTES))
        listen_for_stops(self._run)

    def update(self, **fields: Any) -> None:
        self.status = self.status.model_copy(update=fields)

    def log(self, kind: str, message: str) -> None:
        self._say(message)
        self._record(kind, message)

    def note(self, *messages: str) -> None:
        """Things that stay true, so `status` keeps showing them."""
        for message in messages:
            if message and message not in self.status.notes:
                self.update(notes=[*self.status.notes, message])
                self.log("note", message)

    def check(self) -> None:
        """Raises what stopped the heartbeat, if it has stopped."""
        if self._error:
            raise self._error

    def close(self, state: State, reason: str, bad_input: bool = False) -> Status:
        self._closing.set()
        self._heartbeat.join()
        self.update(bad_input=bad_input)
        self.status = self.status.ended(state, reason)
        # Where storage is the trouble, the caller still reports it, and the run shows as lost.
        with contextlib.suppress(StorageError, Superseded):
            if self._run.attempt() != self.attempt:  # an actor may find that out before this process does
                return self.status
            self._run.folder.delete(_RESERVE_FILE)
            with contextlib.suppress(StorageError):
                self._record(state, reason)
            write_status(self._run.folder, self.attempt, self.status)
        return self.status

    def _record(self, kind: str, message: str) -> None:
        when = self.status.model_dump(include=set(Progress.model_fields))
        self._events.append([when | {"time": time.time(), "kind": kind, "message": message}])

    def _beat(self) -> None:
        written, due = None, 0.0
        try:
            while not self._closing.is_set():
                status, now = self.status, time.monotonic()
                news = status.phase, status.all_started, status.revision
                if now >= due or news != written:
                    write_status(self._run.folder, self.attempt, status)
                    written, due = news, now + self._run.folder.polling_seconds
                self._show(self.status)
                self._closing.wait(_HEARTBEAT_SECONDS)
        except Exception as error:
            self._error = error
