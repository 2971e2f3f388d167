"""Checkpoints: a small policy, the learner's state, and a manifest that is written last."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from cluster.runs.status import Progress
from cluster.storage import Folder
from selfplay.networks.model import Architecture, Arrays, Model

_MANIFEST_NAME = re.compile(r"(\d+)\.json")


class Manifest(Progress):
    architecture: Architecture


def _file(step: int, kind: str) -> str:
    return f"{step:010d}.{kind}"


def encode(arrays: Arrays) -> bytes:
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})


@dataclass(frozen=True)
class Checkpoints:
    folder: Folder

    def steps(self) -> list[int]:
        """Of the published checkpoints, in order."""
        return sorted(int(match[1]) for match in map(_MANIFEST_NAME.fullmatch, self.folder.files()) if match)

    def manifest(self, step: int) -> Manifest:
        return Manifest.model_validate_json(self.folder.read(_file(step, "json")))

    def policy_file(self, step: int) -> bytes:
        """The exported network's weights, as safetensors."""
        return self.folder.read(_file(step, "policy.safetensors"))

    def model(self, step: int) -> Model:
        return Model(self.manifest(step).architecture, safetensors.numpy.load(self.policy_file(step)))

    def state(self, step: int) -> Arrays:
        return safetensors.numpy.load(self.folder.read(_file(step, "state.safetensors")))

    def publish(self, progress: Progress, model: Model, state: Arrays) -> None:
        """Write a checkpoint, unless its step already has one."""
        step = progress.step
        if self.folder.exists(_file(step, "json")):
            return
        manifest = Manifest(**progress.model_dump(), architecture=model.architecture)
        self.folder.write(_file(step, "policy.safetensors"), encode(model.weights))
        self.folder.write(_file(step, "state.safetensors"), encode(state))
        self.folder.write(_file(step, "json"), manifest.model_dump_json(indent=1).encode())

    def delete(self, step: int) -> None:
        for kind in ("json", "policy.safetensors", "state.safetensors"):
            self.folder.delete(_file(step, kind))

    def delete_unpublished(self) -> None:
        """Clear away what a killed writer left. Only for a time when no learner runs."""
        published = tuple(_file(step, "") for step in self.steps())
        for name in self.folder.files():
            if not name.startswith(published):
                self.folder.delete(name)
