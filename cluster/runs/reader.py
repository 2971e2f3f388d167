"""Reading runs from storage alone, with or without a cluster."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa
from pydantic import BaseModel, ValidationError

from cluster.runs.code.user_code import UserCode
from cluster.runs.damage import note_damage
from cluster.runs.status import Status
from cluster.runs.tables import Table, TableName
from cluster.storage import Folder, split_checkpoint
from selfplay.errors import InputError, did_you_mean
from selfplay.games.environments.settings import Calibration, is_environment

if TYPE_CHECKING:
    from cluster.runs.checkpoints import Checkpoints, Manifest
    from selfplay.games.base import Game
    from selfplay.networks.model import Model
    from selfplay.policies.policy import NetworkPolicy

FORMAT = 2
RECORD_FILE = "run.json"

Row = dict[str, Any]

_STATUS_REREADS = 8
# A run's headline figure is the first of these that it has. The sign makes larger better.
_HEADLINE_METRICS = {"nash_conv": -1, "return": 1, "elo": 1, "stakes": 1}


class SweepMember(BaseModel):
    name: str
    """The sweep's."""
    settings: dict[str, Any]
    """This run's value for each key that is swept."""


class RunRecord(BaseModel):
    """What never changes about a run."""

    format: int = FORMAT
    created: float
    """Seconds since 1970."""
    versions: dict[str, str]
    headline: Literal["greedy", "network"]
    code: UserCode = UserCode()
    cooperative: bool = False
    """The team's return is the headline figure, even where NashConv is measured too."""
    encoding: str | None = None
    """How states become the network's inputs. Format 1 implies it."""
    calibration: Calibration | None = None
    """Of an environment."""
    notes: list[str] = []
    """On where the network runs, and on `start_from`."""
    sweep: SweepMember | None = None


def numbered_file(number: int) -> str:
    return f"{number:06d}.json"


def _last_number(folder: Folder) -> int:
    matches = (re.fullmatch(r"(\d+)\.json", name) for name in folder.files())
    return max((int(match[1]) for match in matches if match), default=0)


def _upgraded(job: dict[str, Any]) -> dict[str, Any]:
    """With the settings that are newer than the job, where today's default is not how it trained."""
    if job["algorithm"]["kind"] == "policy_gradient":
        job["algorithm"].setdefault("optimizer", "adam")
    return job


class Run:
    """A run in storage. Its methods read what is there at the time of the call."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.name = folder.name
        self.location = folder.location
        self.record = self._read_record()

    def __repr__(self) -> str:
        return f"Run({self.location!r})"

    def _read_record(self) -> RunRecord:
        try:
            fields = json.loads(self.folder.read(RECORD_FILE))
            if fields["format"] <= FORMAT:
                return RunRecord.model_validate(fields)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.location} is damaged: its {RECORD_FILE} cannot be read.") from error
        raise InputError(
            f"{self.location} is stored in format {fields['format']}, and this version of selfplay reads "
            f"formats up to {FORMAT}. Upgrade selfplay."
        )

    def revision(self) -> int:
        """1 for the job as first given, and one more for each change to it."""
        return _last_number(self.folder / "jobs")

    def job(self, revision: int | None = None) -> dict[str, Any]:
        """The resolved job, by default as last changed. A revision that is cut short counts as no change."""
        jobs = self.folder / "jobs"
        for number in range(revision or self.revision(), -1, -1):
            try:
                return _upgraded(json.loads(jobs.read(numbered_file(number))))
            except FileNotFoundError:
                continue
            except ValueError:
                note_damage(jobs, numbered_file(number))
        raise InputError(f"{self.location} is damaged: no file in its jobs folder can be read.")

    def attempt(self) -> int:
        """1 for the first coordinator, and one more for each resume."""
        # With the status files gone, the next number must still be one that no old request to stop names.
        return _last_number(self.folder / "status") or _last_number(self.folder / "stops")

    def status(self) -> Status:
        # S3 is asked for a file's size and then for its bytes, and this file may be rewritten in between.
        for _ in range(_STATUS_REREADS):
            try:
                return self._read_status()
            except ValidationError:
                continue
            except FileNotFoundError:
                if not self.folder.exists(RECORD_FILE):  # the whole run is gone
                    raise
        steps = self.checkpoints.steps()
        progress = (
            self.checkpoints.manifest(steps[-1]).model_dump(include={"step", "games", "seconds"})
            if steps
            else {}
        )
        return Status(**progress).ended(
            "lost", "Its status file is cut short or missing, so these are its latest checkpoint's counters."
        )

    def _read_status(self) -> Status:
        data = (self.folder / "status").read(numbered_file(self.attempt()))
        return Status.model_validate_json(data).as_seen_now()

    def table(self, name: TableName) -> Table:
        """For readers that keep segments they have seen, and fetch only the new ones."""
        return Table(self.folder, name)

    def metrics(self) -> pa.Table:
        """step, games, seconds, metric, value."""
        return self.table("metrics").read()

    def results(self) -> pa.Table:
        """step, games, seconds, metric, policy, value, exact, low, high."""
        return self.table("results").read().sort_by("step")

    def events(self) -> pa.Table:
        """step, games, seconds, time, kind, message."""
        return self.table("events").read().sort_by("time")

    def league(self) -> pa.Table:
        """step, games, seconds, player, opponent, seat, mean_return, exact, share."""
        return self.table("league").read().sort_by("step")

    def headline_results(self, results: Iterable[Row] | None = None) -> list[Row]:
        """The results that say how good the headline policy is: NashConv, mean return or a rating.

        Where a checkpoint has two of these, its row holds the other one under that metric's name.
        The last checkpoint decides which it is, since a game's exact figure may no longer be on offer.
        """
        rows = self.results().to_pylist() if results is None else results
        rows = [
            row
            for row in rows
            if row["policy"] == self.record.headline and row["metric"] in _HEADLINE_METRICS
        ]
        last = max((row["step"] for row in rows), default=None)
        present = {row["metric"] for row in rows if row["step"] == last}
        order = ["return", *_HEADLINE_METRICS] if self.record.cooperative else _HEADLINE_METRICS
        metric = next((metric for metric in order if metric in present), None)
        others = {row["step"]: {row["metric"]: row["value"]} for row in rows if row["metric"] != metric}
        return [row | others.get(row["step"], {}) for row in rows if row["metric"] == metric]

    @cached_property
    def checkpoints(self) -> Checkpoints:
        from cluster.runs.checkpoints import Checkpoints  # brings in Numba, which `status` can do without

        return Checkpoints(self.folder / "checkpoints", self.record.code.network)

    def checkpoint(self, which: int | str = "latest") -> Checkpoint:
        """By step, `latest` or `best`."""
        steps = self.checkpoints.steps()
        if not steps:
            raise InputError(f"{self.location} has no checkpoint yet.")
        if which == "latest":
            step = steps[-1]
        elif which == "best":
            best = best_result(row for row in self.headline_results() if row["step"] in steps)
            if best is None:
                raise InputError(f"No checkpoint of {self.location} has been evaluated, so none is best.")
            step = best["step"]
        elif str(which).isdecimal() and int(which) in steps:
            step = int(which)
        else:
            known = ", ".join(map(str, steps[-30:]))
            raise InputError(f"{self.location} has no checkpoint '{which}'. It has latest, best, {known}.")
        return Checkpoint(self, self.checkpoints.manifest(step))

    @cached_property
    def game(self) -> Game:
        """Runs the user's stored code when there is some for the game."""
        from cluster.runs import upgrade

        job, record = self.job(), self.record
        encoding = upgrade.encoding(job["game"]) if record.format == 1 else record.encoding
        return record.code.load_game(
            job["game"], job["backend"], encoding=encoding, environment=record.calibration
        )

    def policy(self, kind: str | None = None) -> NetworkPolicy:
        """The latest checkpoint's `greedy` or `network` policy: by default, the headline one."""
        return self.checkpoint().policy(kind)

    def summary(self) -> Row:
        """One row of `selfplay runs`."""
        job, status = self.job(), self.status()
        result = status.result or {}
        return {
            "name": self.name,
            "game": job["game"],
            "algorithm": job["algorithm"]["kind"],
            "seed": job["seed"],
            "sweep": self.record.sweep and self.record.sweep.name,
            "created": self.record.created,
            **status.model_dump(include={"state", "step", "games", "seconds", "games_per_second"}),
            **{key: result.get(key) for key in ("metric", "value", "exact")},
        }


def figures(headline_result: Row) -> dict[str, float]:
    """By metric: the headline figure, and any measured beside it."""
    others = {metric: headline_result[metric] for metric in _HEADLINE_METRICS if metric in headline_result}
    return {headline_result["metric"]: headline_result["value"], **others}


def best_result(headline_results: Iterable[Row]) -> Row | None:
    """The later of equals."""
    return max(
        headline_results,
        key=lambda row: (_HEADLINE_METRICS[row["metric"]] * row["value"], row["step"]),
        default=None,
    )


@dataclass(frozen=True)
class Checkpoint:
    run: Run
    manifest: Manifest

    @property
    def step(self) -> int:
        return self.manifest.step

    def model(self) -> Model:
        return self.run.checkpoints.model(self.step)

    def policy(self, kind: str | None = None) -> NetworkPolicy:
        """`greedy` or `network`: by default, the algorithm's headline policy."""
        from selfplay.search.policy import network_policy

        kind = kind or self.run.record.headline
        if kind not in ("greedy", "network"):
            raise InputError(f"A checkpoint's own policies are greedy and network, not '{kind}'.")
        return network_policy(self.run.game, self.model(), greedy=kind == "greedy")


def open_run(location: str | os.PathLike[str]) -> Run:
    """Open `STORAGE/NAME`."""
    folder = Folder.open(location)
    if not folder.exists(RECORD_FILE):
        nearest = did_you_mean(folder.name, folder.parent.folders())
        raise InputError(f"There is no run at {folder.location}. A run is named STORAGE/NAME.{nearest}")
    return Run(folder)


def open_checkpoint(reference: str) -> Checkpoint:
    """Open `RUN` (its latest checkpoint), `RUN@best` or `RUN@STEP`."""
    location, which = split_checkpoint(reference)
    return open_run(location).checkpoint(which)


def names_checkpoint(reference: str) -> bool:
    """For commands that take a checkpoint or a game: whether this is meant as a checkpoint."""
    if os.path.isfile(os.path.join(split_checkpoint(reference)[0], RECORD_FILE)):
        return True
    if is_environment(reference) or ".py:" in reference:
        return False
    head = reference.partition("(")[0]
    return "/" in head or "@" in head


def names_policy_file(reference: str) -> bool:
    """A missing `.json` counts too, so that the error is about the file."""
    return os.path.isfile(reference) or (
        reference.lower().endswith(".json") and "://" not in reference and not os.path.isdir(reference)
    )
