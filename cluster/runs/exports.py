"""The exports of a run's networks, so that whoever plays or evaluates needs neither PyTorch nor a warm cache."""

from collections.abc import Iterable

from pydantic import TypeAdapter

from cluster.runs import upgrade
from cluster.runs.files import EXPORTS_FILE
from cluster.storage import Folder
from selfplay.networks.definition import Definition
from selfplay.networks.model import Architecture, Export, export_key

_BY_KEY = TypeAdapter(dict[str, Export])


def encode_exports(architectures: Iterable[Architecture]) -> bytes:
    networks = (each for architecture in architectures for each in architecture.with_step)
    return _BY_KEY.dump_json({export_key(each.definition): each.export for each in networks})


class RunExports:
    """Where the file is missing or damaged, they are made again."""

    def __init__(self, run_folder: Folder) -> None:
        self._folder = run_folder
        self._exports: dict[str, Export] = {}

    def __call__(self, definition: Definition) -> Export | None:
        if not self._exports:
            self._exports = self._folder.load_if_intact(EXPORTS_FILE, self._decode, "It is made again.") or {}
        return self._exports.get(export_key(definition))

    def _decode(self, content: bytes) -> dict[str, Export]:
        exports = _BY_KEY.validate_json(content)
        if not self._folder.requires_checksums:
            for export in exports.values():
                upgrade.check_graph(export)
        return exports

    def complete(self, architectures: list[Architecture]) -> None:
        if not all(self(each.definition) for each in architectures):
            self._folder.write(EXPORTS_FILE, encode_exports(architectures))
            self._exports = {}
