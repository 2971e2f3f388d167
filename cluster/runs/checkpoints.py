"""Checkpoints: a small policy, the learner's state, and a manifest that is written last."""

from __future__ import annotations

import math
import re
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, field_validator

from cluster.runs import upgrade
from cluster.runs.damage import is_whole, note_damage
from cluster.runs.exports import RunExports
from cluster.runs.status import Progress
from cluster.runs.tables import Table
from cluster.storage import S3_READERS, Folder
from selfplay.networks.definition import Arrays, Definition, Heads, NetworkSpec
from selfplay.networks.export.exports import StoredExports, architecture_of, exports_of
from selfplay.networks.model import Architecture, Model

_MANIFEST_NAME = re.compile(r"(\d+)\.json")
_FOR_PLAY = ("json", "policy.safetensors")
_STATE = "state.safetensors"
_GAMES = "games.jsonl"


class StoredArchitecture(BaseModel):
    kind: str
    args: dict[str, Any]
    spec: NetworkSpec
    heads: Heads
    policies: tuple[str, ...]

    @classmethod
    def of(cls, architecture: Architecture) -> StoredArchitecture:
        return cls(**vars(architecture.definition), policies=architecture.policies)

    def model(self, weights: Arrays, source: str | None, exports: StoredExports) -> Model:
        definition = Definition(self.kind, self.args, self.spec, self.heads, source)
        (export,) = exports_of([definition], stored=exports)
        return Model(architecture_of(definition, export, self.policies, exports), weights)


class Manifest(Progress):
    architecture: StoredArchitecture

    @field_validator("architecture", mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        return upgrade.architecture(stored) if isinstance(stored, dict) and "head" in stored else stored


def _file(step: int, kind: str) -> str:
    return f"{step:010d}.{kind}"


def encode(arrays: Arrays) -> bytes:
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})


def _listed_steps(sizes: dict[str, int]) -> list[int]:
    return sorted(int(match[1]) for match in map(_MANIFEST_NAME.fullmatch, sizes) if match)


class Checkpoints:
    def __init__(self, folder: Folder, network_source: str | None = None) -> None:
        self.folder = folder
        self.exports = RunExports(folder.parent)
        self._network_source = network_source
        self._seen_whole: dict[str, int] = {}
        """A file is looked into again only when its size has changed."""

    def steps(self) -> list[int]:
        """Of the published checkpoints whose manifest and policy are whole, in order."""
        damage = self._damage(_FOR_PLAY)
        for names in damage.values():
            for name in names:
                note_damage(self.folder, name)
        return [step for step, names in damage.items() if not names]

    def steps_to_keep(self) -> list[int]:
        """`steps`, without those after the newest whole state, which a starting learner may set aside."""
        newest = max((step for step, names in self._damage((_STATE,)).items() if not names), default=-1)
        return [step for step in self.steps() if step <= newest]

    def damage(self) -> dict[int, list[str]]:
        """For every published step, in order, its files that are cut short or missing."""
        return self._damage((*_FOR_PLAY, _STATE))

    def _damage(self, kinds: tuple[str, ...]) -> dict[int, list[str]]:
        sizes = self.folder.sizes()
        files = {step: [_file(step, kind) for kind in kinds] for step in _listed_steps(sizes)}

        def look_into(name: str) -> bool:
            try:
                size = sizes.get(name) or self.folder.info(name).size or 0  # a listing can miss a new file
                if whole := is_whole(self.folder, name, size):
                    self._seen_whole[name] = size
            except FileNotFoundError:
                return False
            return whole

        new = [
            name
            for names in files.values()
            for name in names
            if self._seen_whole.get(name, -1) != sizes.get(name)
        ]
        with ThreadPoolExecutor(S3_READERS) as readers:
            found = (map if self.folder.is_local else readers.map)(look_into, new)
            damaged = {name for name, whole in zip(new, found, strict=True) if not whole}
        # One that has lost its manifest since the listing was deleted, not damaged.
        return {
            step: [name for name in names if name in damaged]
            for step, names in files.items()
            if damaged.isdisjoint(names) or self.folder.exists(_file(step, "json"))
        }

    def manifest(self, step: int) -> Manifest:
        return Manifest.model_validate_json(self.folder.read(_file(step, "json")))

    def policy_file(self, step: int) -> bytes:
        """The exported network's weights, as safetensors."""
        return self.folder.read(_file(step, "policy.safetensors"))

    def model(self, step: int) -> Model:
        stored, weights = self.manifest(step).architecture, safetensors.numpy.load(self.policy_file(step))
        return stored.model(weights, self._network_source, self.exports)

    def state(self, step: int) -> Arrays:
        return safetensors.numpy.load(self.folder.read(_file(step, _STATE)))

    def games(self, step: int) -> bytes | None:
        """Its games of self-play as JSON Lines, if it has them whole."""
        name = _file(step, _GAMES)
        content = self.folder.read(name) if self.folder.exists(name) else b""
        return content if content.endswith(b"\n") else None

    def steps_with_games(self) -> list[int]:
        files = set(self.folder.files())
        return [step for step in self.steps() if _file(step, _GAMES) in files]

    def keep_games(self, step: int, content: bytes) -> None:
        self.folder.write(_file(step, _GAMES), content)

    def publish(self, progress: Progress, model: Model, state: Arrays) -> None:
        """Write a checkpoint, unless its step already has a whole one."""
        step = progress.step
        damaged = self.damage().get(step) if self.folder.exists(_file(step, "json")) else None
        if damaged == []:
            return
        if damaged == [_file(step, _STATE)]:
            if self._has_weights(step, model.weights):
                self.folder.write(_file(step, _STATE), encode(state))
                return
            self.set_aside(step)
        self._withdraw_others_results(progress)
        if damaged:
            self.folder.delete(_file(step, _GAMES))  # other weights may have played them
        manifest = Manifest(**progress.model_dump(), architecture=StoredArchitecture.of(model.architecture))
        self.folder.write(_file(step, _STATE), encode(state))
        self.folder.write(_file(step, "policy.safetensors"), encode(model.weights))
        self.folder.write(_file(step, "json"), manifest.model_dump_json(indent=1).encode())

    def _has_weights(self, step: int, weights: Arrays) -> bool:
        stored = safetensors.numpy.load(self.policy_file(step))
        return stored.keys() == weights.keys() and all(
            np.array_equal(stored[name], weights[name]) for name in stored
        )

    def set_aside(self, step: int) -> None:
        """Move a playable checkpoint that training has left behind to where no reader takes it for the latest."""
        checksum = zlib.crc32(self.policy_file(step))  # one step can be left behind more than once
        aside = self.folder.parent / "abandoned"
        for kind in _FOR_PLAY:
            aside.write(f"{step:010d}-{checksum:08x}.{kind}", self.folder.read(_file(step, kind)))
        self.delete(step)

    @cached_property
    def evaluated(self) -> dict[int, Progress]:
        """The counters that results carry, by step, as they were at the first use."""
        rows = Table(self.folder.parent, "results").read().select(["step", "games", "seconds"]).drop_null()
        return {row["step"]: Progress(**row) for row in rows.to_pylist()}

    def _withdraw_others_results(self, progress: Progress) -> None:
        """A learner that fell back passes a lost checkpoint's step again, with other weights."""
        lost = self.evaluated.get(progress.step)
        if lost and (lost.games != progress.games or not math.isclose(lost.seconds, progress.seconds)):
            Table(self.folder.parent, "results").withdraw(lost.step, lost.seconds)

    def delete(self, step: int) -> None:
        for kind in (*_FOR_PLAY, _STATE, _GAMES):
            self.folder.delete(_file(step, kind))

    def delete_unpublished(self) -> None:
        """Clear away what a killed writer left. Only for a time when no learner runs."""
        published = tuple(_file(step, "") for step in _listed_steps(self.folder.sizes()))
        for name in self.folder.files():
            if not name.startswith(published):
                self.folder.delete(name)
