"""Where actors on a cluster keep compiled kernels: in the cache folder, by the version of the code and the CPU.

Numba would keep them beside the source, which Ray unpacks anew on every node and after every restart.
"""

import functools
import hashlib
import importlib.util
from pathlib import Path
from typing import Any

from llvmlite import binding
from numba.core.caching import InTreeCacheLocator

from selfplay.cache import cache_folder

_PACKAGES_WITH_KERNELS = ("evaluation", "learner", "selfplay")


@functools.cache
def _roots() -> list[Path]:
    return [
        Path(str(spec.origin)).parent
        for spec in map(importlib.util.find_spec, _PACKAGES_WITH_KERNELS)
        if spec
    ]


@functools.cache
def _folder() -> Path:
    """Numba notices a change only in a kernel's own file, and not in one whose functions it inlines."""
    digest = hashlib.sha256(
        (binding.get_host_cpu_name() + binding.get_host_cpu_features().flatten()).encode()
    )
    for root in _roots():
        for file in sorted(root.rglob("*.py")):
            digest.update(file.read_bytes())
    return cache_folder() / f"kernels-{digest.hexdigest()[:24]}"


class SharedLocator(InTreeCacheLocator):
    def __init__(self, function: Any, file: str) -> None:
        super().__init__(function, file)
        for root in _roots():
            if Path(file).is_relative_to(root):
                self._cache_path = str(_folder() / Path(file).parent.relative_to(root.parent))
