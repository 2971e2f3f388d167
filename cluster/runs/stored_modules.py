"""Importing a user's stored modules straight from their text, so that no process leaves a folder behind."""

import functools
import importlib.util
import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from types import ModuleType


class StoredModules(MetaPathFinder, SourceLoader):  # type: ignore[misc]  # typeshed's bases disagree
    ROOT = "/stored-with-the-run/"
    """Where tracebacks say that the files are."""

    def __init__(self, files: dict[str, str]) -> None:
        self.files = files

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if self._file_of(name):
            return importlib.util.spec_from_loader(name, self)
        if any(file.startswith(name.replace(".", "/") + "/") for file in self.files):
            return ModuleSpec(name, None, loader_state=self, is_package=True)  # a folder with no __init__.py
        return None

    def get_filename(self, name: str) -> str:
        if not (file := self._file_of(name)):
            raise ImportError(name)
        return self.ROOT + file

    def get_data(self, path: str) -> bytes:
        if (file := path.removeprefix(self.ROOT)) not in self.files:
            raise FileNotFoundError(path)
        return self.files[file].encode()

    def _file_of(self, name: str) -> str | None:
        stem = name.replace(".", "/")
        return next((file for file in (f"{stem}/__init__.py", f"{stem}.py") if file in self.files), None)


@functools.cache
def make_importable(files: tuple[tuple[str, str], ...]) -> None:
    """From pairs of a path and its text. They are looked at last, so they shadow nothing."""
    sys.meta_path.append(StoredModules(dict(files)))


def stored_files(spec: ModuleSpec) -> dict[str, str] | None:
    """The files that this module comes from, if they are stored ones."""
    finder = spec.loader_state or spec.loader
    return finder.files if isinstance(finder, StoredModules) else None
