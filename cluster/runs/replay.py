"""The learner's buffers, saved now and then. The copy before the newest is kept to fall back on."""

import re
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from cluster.runs.checkpoints import encode
from cluster.runs.damage import is_whole
from cluster.runs.status import Progress
from cluster.storage import Folder
from selfplay.networks.definition import Arrays


class SavedReplay(NamedTuple):
    progress: Progress
    state: Arrays
    """Games go on while the step stands still, so this can be newer than the same step's checkpoint."""
    buffers: Arrays

    def encode(self) -> bytes:
        parts = {"progress": self.progress.model_dump(), "state": self.state, "buffers": self.buffers}
        return encode(
            {f"{part}/{name}": np.asarray(value) for part in parts for name, value in parts[part].items()}
        )


def _copies(folder: Folder) -> dict[str, bool]:
    """Whether each file is whole, oldest first."""
    sizes = folder.sizes()
    names = sorted(filter(re.compile(r"\d+\.safetensors").fullmatch, sizes))
    return {name: is_whole(folder, name, sizes[name]) for name in names}


def write_replay(run_folder: Folder, encoded: bytes) -> None:
    folder = run_folder / "replay"
    earlier = _copies(folder)
    number = int(max(earlier).partition(".")[0]) + 1 if earlier else 1
    spare = max(filter(earlier.__getitem__, earlier), default=None)
    # First, so that the disk never has to hold three.
    for name in earlier.keys() - {spare}:
        folder.delete(name)
    folder.write(f"{number:06d}.safetensors", encoded)


def damaged_replays(run_folder: Folder) -> list[str]:
    return [name for name, whole in _copies(run_folder / "replay").items() if not whole]


def read_replay(run_folder: Folder) -> SavedReplay | None:
    """The newest that is whole."""
    folder = run_folder / "replay"
    names = [name for name, whole in _copies(folder).items() if whole]
    if not names:
        return None
    parts: dict[str, Arrays] = {"progress": {}, "state": {}, "buffers": {}}
    for key, array in safetensors.numpy.load(folder.read(names[-1])).items():
        part, _, name = key.partition("/")
        parts[part][name] = array
    progress = Progress(**{name: array.item() for name, array in parts["progress"].items()})
    return SavedReplay(progress, parts["state"], parts["buffers"])
