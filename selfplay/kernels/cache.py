"""Compiled kernels on disk: a file for each, named by its fingerprint and guarded by a checksum."""

import os
import pickle
import time
import uuid
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import CompileResultCacheImpl, InTreeCacheLocator, NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from selfplay.cache import cache_folder
from selfplay.kernels.fingerprint import fingerprint

_SECONDS_KEPT_UNUSED = 30 * 24 * 3600


class KernelCache(NullCache):
    """Stands in for Numba's own, which runs damaged and stale machine code as it finds it."""

    def __init__(self, kernel: Any, folder: Path | None) -> None:
        self._kernel, self._folder = kernel, folder

    @property
    def cache_path(self) -> Path:
        """By default where Numba would choose: NUMBA_CACHE_DIR, or else beside the source."""
        return self._folder or Path(CompileResultCacheImpl(self._kernel.py_func).locator.get_cache_path())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        try:
            content = (file := self._file(sig)).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:4], content[4:]
        if not payload or checksum != _checksum(payload):
            return None
        with suppress(OSError):
            os.utime(file)
        return CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # it refers to a large array by its address
            return
        file, payload = self._file(sig), dumps(cres._reduce())
        with suppress(OSError):  # a folder that cannot be written only costs time
            file.parent.mkdir(parents=True, exist_ok=True)
            draft = file.with_suffix(f".{uuid.uuid4().hex}")
            draft.write_bytes(_checksum(payload) + payload)
            os.replace(draft, file)
            # Another version may still be in use, by other argument types or another checkout.
            for other in file.parent.glob(f"{self._kernel.py_func.__name__}-*"):
                if other.stat().st_mtime < time.time() - _SECONDS_KEPT_UNUSED:
                    other.unlink()

    def _file(self, signature: Any) -> Path:
        function, cpu = self._kernel.py_func, self._kernel.targetctx.codegen().magic_tuple()
        key = fingerprint(self._kernel, function.__module__, function.__qualname__, signature, cpu)
        return self.cache_path / f"{function.__name__}-{key}.nbc"


def _checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(4)


class SharedLocator(InTreeCacheLocator):
    """For a cluster, where Ray unpacks the source anew on every node and after every restart."""

    def get_cache_path(self) -> str:
        return str(cache_folder() / "kernels")
