"""The learner's buffers, saved now and then. Only the newest copy is kept."""

from typing import NamedTuple

import numpy as np
import safetensors.numpy

from cluster.runs.checkpoints import encode
from cluster.runs.status import Progress
from cluster.storage import Folder
from selfplay.networks.model import Arrays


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


def write_replay(run_folder: Folder, encoded: bytes) -> None:
    folder = run_folder / "replay"
    earlier = folder.files()
    number = int(earlier[-1].partition(".")[0]) + 1 if earlier else 1
    folder.write(f"{number:06d}.safetensors", encoded)
    for name in earlier:
        folder.delete(name)


def read_replay(run_folder: Folder) -> SavedReplay | None:
    folder = run_folder / "replay"
    names = folder.files()
    if not names:
        return None
    parts: dict[str, Arrays] = {"progress": {}, "state": {}, "buffers": {}}
    for key, array in safetensors.numpy.load(folder.read(names[-1])).items():
        part, _, name = key.partition("/")
        parts[part][name] = array
    progress = Progress(**{name: array.item() for name, array in parts["progress"].items()})
    return SavedReplay(progress, parts["state"], parts["buffers"])
