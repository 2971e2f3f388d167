"""Live progress: one line that redraws itself on a terminal, and plain lines anywhere else."""

import contextlib
import time
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from cluster import wording
from cluster.runs.status import Status


class ProgressView:
    def __init__(self, redraw: bool = True) -> None:
        console = Console()
        redraws = redraw and console.is_terminal
        self._live = Live(console=console, auto_refresh=False, transient=True) if redraws else None
        self._last_line = ""
        self._next_line_due = 0.0

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def say(self, message: str) -> None:
        if self._live:
            self._live.console.print(Text(message), soft_wrap=True)
            return
        with contextlib.suppress(BrokenPipeError):  # training goes on when its reader has left
            print(message, flush=True)

    def show(self, status: Status) -> None:
        line = wording.progress_line(status)
        if self._live:
            self._live.update(Text(line), refresh=True)
        elif line != self._last_line and time.monotonic() >= self._next_line_due:
            self._last_line = line
            self._next_line_due = time.monotonic() + min(30.0, max(1.9, status.seconds / 20))
            self.say(line)
