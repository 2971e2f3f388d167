"""The exports of a run's networks, so that whoever plays or evaluates needs neither PyTorch nor a warm cache."""

from collections.abc import Iterable
from contextlib import suppress

from pydantic import TypeAdapter

from cluster.runs.files import EXPORTS_FILE
from cluster.storage import Folder
from selfplay.networks.definition import Definition
from selfplay.networks.model import Architecture, Export, export_key

_BY_KEY = TypeAdapter(dict[str, Export])


def encode_exports(architectures: Iterable[Architecture]) -> bytes:
    networks = (each for architecture in architectures for each in architecture.with_step)
    return _BY_KEY.dump_json({export_key(each.definition): each.export for each in networks})


class RunExports:
    """Format 1 has none, and the file may be cut short. Either way they can be made again."""

    def __init__(self, run_folder: Folder) -> None:
        self._folder = run_folder
        self._exports: dict[str, Export] = {}

    def __call__(self, definition: Definition) -> Export | None:
        if not self._exports:
            with suppress(FileNotFoundError, ValueError):
                self._exports = _BY_KEY.validate_json(self._folder.read(EXPORTS_FILE))
        return self._exports.get(export_key(definition))

    def complete(self, architectures: list[Architecture]) -> None:
        if not all(self(each.definition) for each in architectures):
            self._folder.write(EXPORTS_FILE, encode_exports(architectures))
            self._exports = {}
