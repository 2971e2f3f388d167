"""The checks that need no GPU."""

import platform
import tempfile
import time
import uuid
from importlib.metadata import PackageNotFoundError, requires, version
from pathlib import Path

from packaging.requirements import Requirement

from cluster.doctor.findings import Failed
from cluster.wording import counted

_NAMED_PACKAGES = ("selfplay", "torch", "ray", "numba", "onnxruntime", "open-spiel")


def check_versions() -> str:
    needed = [each for each in map(Requirement, requires("selfplay") or []) if not each.marker]
    if faults := list(filter(None, map(_fault_of, needed))):
        raise Failed(f"{'; '.join(faults)}. Install selfplay again, so that pip mends this.")
    return ", ".join(
        [f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in _NAMED_PACKAGES)]
    )


def _fault_of(needed: Requirement) -> str | None:
    try:
        found = version(needed.name)
    except PackageNotFoundError:
        return f"{needed.name} is missing"
    suits = needed.specifier.contains(found, prereleases=True)
    return None if suits else f"{needed.name} is {found}, and must be {needed.specifier}"


def check_storage(location: str) -> str:
    """Leaves nothing behind, not even a folder that it had to make."""
    from cluster.storage import Folder

    storage, content = Folder.open(location), uuid.uuid4().bytes
    trial = storage / f"doctor-{content.hex()}"
    new_folders = [each for each in Path(trial.path).parents if storage.is_local and not each.exists()]
    trial.write("trial", content)
    try:
        if trial.files() != ["trial"] or trial.read("trial") != content:
            raise Failed(f"{storage.location} did not give back a file that had just been written.")
    finally:
        trial.delete("trial")
        trial.delete_if_empty()
        for folder in new_folders:
            folder.rmdir()
    return f"{storage.location} can be written, listed and read"


def check_cache() -> str:
    from selfplay.cache import cache_folder

    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(4096))
    except OSError as error:
        raise Failed(
            f"Cannot write {folder}: {error.strerror}. Every start will be slow. Set SELFPLAY_CACHE to another folder."
        ) from None
    return f"{folder} can be written"


def check_ray() -> str:
    from cluster.ray.shared import shared_ray

    began = time.monotonic()
    with shared_ray(None) as ray:
        (node,) = ray.nodes()
        seconds = time.monotonic() - began
    return (
        f"started on loopback in {seconds:.0f} s, and counts {counted(int(node.total.get('GPU', 0)), 'GPU')}"
    )
