"""A run's status and results, in words."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cluster.runs.status import Status

SLOW_START = "Actors take seconds to start, or a minute where a machine first compiles a game's code."
_METRIC_NAMES = {"nash_conv": "NashConv", "return": "mean return", "elo": "Elo", "stakes": "stakes"}


def short(location: str) -> str:
    """Relative to the current folder, where it lies inside it."""
    relative = location.removeprefix(os.getcwd() + os.sep)
    return relative if os.sep in relative and not relative.startswith(("-", "~")) else location


def command(name: str, location: str, *rest: str) -> str:
    """A command on a run, ready to paste into a shell."""
    return shlex.join(["selfplay", name, short(location), *rest])


def counted(number: float, noun: str) -> str:
    return f"{number:g} {noun}{'' if number == 1 else 's'}"


def clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02d}:{second:02d}" if hours else f"{minute}:{second:02d}"


def metric_name(metric: str) -> str:
    return _METRIC_NAMES.get(metric, metric)


def figure(result: Mapping[str, Any]) -> str:
    beside = f" (NashConv {result['nash_conv']:.4g})" if "nash_conv" in result else ""
    return f"{metric_name(result['metric'])} {result['value']:.4g}{beside}"


def speed(status: Status) -> str:
    if status.counts_moves:
        return f"{status.moves_per_second:,.{int(status.moves_per_second < 10)}f} moves/s"
    return f"{status.games_per_second:,.0f} games/s"


def progress_line(status: Status) -> str:
    if status.phase in ("submitted", "starting"):
        return "; ".join([status.phase, *status.waiting])
    parts = [clock(status.seconds), f"step {status.step:,}", speed(status)]
    if status.phase == "warming up":
        parts.append(f"warming up {status.warm_up:.0%}")
    elif status.loss is not None:
        parts.append(f"loss {status.loss:.4g}")
    if status.result:
        parts.append(figure(status.result))
    if status.phase == "stopping":
        parts.append("stopping")
    elif status.seconds_left is not None:
        parts.append(f"{clock(status.seconds_left)} left")
    return "  ".join([*parts, *status.waiting])
