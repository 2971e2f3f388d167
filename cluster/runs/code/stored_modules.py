"""Importing a user's stored modules straight from their text, so that no process leaves a folder behind."""

import functools
import os
import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.readers import FileReader
from types import ModuleType, SimpleNamespace


class StoredModules(MetaPathFinder, SourceLoader):  # type: ignore[misc]  # typeshed's bases disagree
    """The modules take `root` for their folder, and find their data there."""

    def __init__(self, files: dict[str, str], root: str | None) -> None:
        self.files, self.root = files, os.path.join(root or "/stored-with-the-run", "")

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        file, folder = self._file_of(name), name.replace(".", "/") + "/"
        if not file and not any(each.startswith(folder) for each in self.files):
            return None
        # They shadow nothing but a bare folder that happens to have a module's name.
        if (on_disk := PathFinder.find_spec(name, path)) and (on_disk.origin or not file):
            return None
        if file:
            spec = ModuleSpec(name, self, origin=self.root + file, is_package=self.is_package(name))
            spec.has_location = True
            return spec  # a package's path stays empty, or its files on disk would win over the stored ones
        return ModuleSpec(name, None, loader_state=self, is_package=True)  # a folder with no __init__.py

    def get_filename(self, name: str) -> str:
        if not (file := self._file_of(name)):
            raise ImportError(name)
        return self.root + file

    def get_data(self, path: str) -> bytes:
        if (file := path.removeprefix(self.root)) in self.files:
            return self.files[file].encode()
        with open(path, "rb") as data:
            return data.read()

    def get_resource_reader(self, name: str) -> FileReader:
        return FileReader(SimpleNamespace(path=self.get_filename(name)))  # type: ignore[arg-type]

    def _file_of(self, name: str) -> str | None:
        stem = name.replace(".", "/")
        return next((file for file in (f"{stem}/__init__.py", f"{stem}.py") if file in self.files), None)


@functools.cache
def make_importable(files: tuple[tuple[str, str], ...], root: str | None) -> None:
    """From pairs of a path and its text."""
    sys.meta_path.insert(sys.meta_path.index(PathFinder), StoredModules(dict(files), root))


def finder_of(spec: ModuleSpec) -> StoredModules | None:
    """Where this module comes from, if it is a stored one."""
    finder = spec.loader_state or spec.loader
    return finder if isinstance(finder, StoredModules) else None
