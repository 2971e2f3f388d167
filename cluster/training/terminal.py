"""Keeping a run safe from its terminal: signals ask for an orderly stop, and output may go nowhere."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any, Self, TextIO

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class StopSignals:
    """Ctrl-C, SIGTERM and a closed terminal ask for an orderly stop. A second Ctrl-C does not wait for it."""

    def __init__(self) -> None:
        self._received: list[int] = []
        self._earlier: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # no other may set handlers
            self._earlier = {number: signal.getsignal(number) for number in STOP_SIGNALS}
            if self._earlier[signal.SIGHUP] == signal.SIG_IGN:  # under nohup
                del self._earlier[signal.SIGHUP]
        self.listen()
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def listen(self) -> None:
        for number in self._earlier:
            signal.signal(number, self._receive)

    def received(self) -> bool:
        return bool(self._received)

    @property
    def exit_status(self) -> int:
        """As a shell reports a process that the first of them ended, or 0."""
        return 128 + self._received[0] if self._received else 0

    def add(self, number: int) -> None:
        """Also for one that did not come through our handler."""
        self._received.append(number)

    def raise_received(self) -> None:
        """After the `with` block, so that the caller cannot take work that was cut short for complete."""
        for number in self._received[:1]:
            if callable(handler := signal.getsignal(number)):
                handler(number, None)
            raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(self.exit_status)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        debugging = any(each.f_globals.get("__name__") == "bdb" for each, _ in traceback.walk_stack(frame))
        if number == signal.SIGINT and (number in self._received or debugging):
            raise KeyboardInterrupt
        self.add(number)


def survive_closed_output() -> None:
    """From now on, what cannot be printed is dropped: the terminal has closed, or a pipe's reader has left."""
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) and not isinstance(stream, _DroppingStream):
            setattr(sys, name, _DroppingStream(stream))


class _DroppingStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._or_drop(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._or_drop(self._stream.flush)

    def _or_drop(self, output: Callable[..., object], *arguments: str) -> None:
        try:
            output(*arguments)
        except OSError:
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
