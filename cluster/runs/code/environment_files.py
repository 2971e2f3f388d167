"""Gathering the code and the data of a user's environment, and laying the data out again on any node."""

import ast
import base64
import contextlib
import glob
import hashlib
import os
import re
import sys
import sysconfig
import tempfile
from collections.abc import Collection, Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from itertools import chain
from pathlib import Path

from cluster.runs.code.secret_names import names_secret
from selfplay.errors import InputError
from selfplay.user_code import PACKAGES, clash

MOST_MODULE_BYTES = 10_000_000
MOST_DATA_BYTES = 64 * 2**20
MOST_DATA_FILES = 10_000
_LIMIT = f"{MOST_DATA_BYTES // 2**20} MiB or {MOST_DATA_FILES:,} files"

_MOST_NAMED = 20
_PROJECT = Path(__file__).parents[3]
_ENTRY_POINT = re.compile(r"[\w.]+:\w+")


def users_module(name: str) -> ModuleSpec | None:
    """The top-level module or package of this name, unless pip installed it."""
    spec = PathFinder.find_spec(name.partition(".")[0], [os.getcwd(), *sys.path])
    if spec and not spec.origin and "." not in name:  # a bare folder, such as the one that the job lies in
        return None
    return spec if spec and not location(spec).is_relative_to(sysconfig.get_path("purelib")) else None


def location(spec: ModuleSpec) -> Path:
    return Path(next(iter(spec.submodule_search_locations or []), spec.origin or ""))


def with_neighbours(spec: ModuleSpec) -> dict[str, str]:
    """Path to text: the module, and whatever it imports from its own folder, directly or not."""
    folder, found = str(location(spec).parent), [spec]
    files: dict[str, str] = {}
    for each in found:
        files |= (texts := module_files(each))
        for name in sorted({name for text in texts.values() for name in imported_names(text)}):
            neighbour = PathFinder.find_spec(name, [folder])
            # A bare folder never hides an installed package, so `wandb/` is no neighbour to `import wandb`.
            is_hidden = neighbour and not neighbour.origin and _is_installed(name, folder)
            is_ours = name in PACKAGES and (not neighbour or not neighbour.origin or Path(folder) == _PROJECT)
            if neighbour and not is_hidden and not is_ours and name not in (known.name for known in found):
                found.append(neighbour)
        if each.name in PACKAGES:
            raise InputError(f"{location(each)}: {clash(each.name)}")
    return files


def _is_installed(name: str, folder: str) -> bool:
    return bool(PathFinder.find_spec(name, [each for each in sys.path if os.path.abspath(each) != folder]))


def module_files(spec: ModuleSpec) -> dict[str, str]:
    root = location(spec)
    files = sorted(root.rglob("*.py")) if root.is_dir() else [root] * (root.suffix == ".py")
    if sum(file.stat().st_size for file in files) > MOST_MODULE_BYTES:
        raise InputError(f"{root} holds over {MOST_MODULE_BYTES:,} bytes of code. Install it on every node.")
    try:
        return {file.relative_to(root.parent).as_posix(): file.read_text("utf-8") for file in files}
    except UnicodeDecodeError:
        raise InputError(f"{root} holds code that is not saved as UTF-8.") from None


def imported_names(text: str) -> Iterator[str]:
    """Top-level names, those of entry points such as "module:Class" too."""
    with contextlib.suppress(SyntaxError, ValueError):  # importing it will say where
        for node in ast.walk(ast.parse(text.encode())):
            match node:
                case ast.Import():
                    yield from (alias.name.partition(".")[0] for alias in node.names)
                case ast.ImportFrom(module=str(module), level=0):
                    yield module.partition(".")[0]
                case ast.Constant(value=str(value)) if _ENTRY_POINT.fullmatch(value):
                    yield re.split("[.:]", value)[0]


def read_data(patterns: Iterable[str], folder: Path) -> dict[str, str]:
    """Path to content, in base64, of what `environment.files` lists."""
    files: dict[str, Path] = {}
    size = 0
    for pattern in patterns:
        name = Path(os.path.relpath(folder / os.path.expanduser(pattern), folder))
        if ".." in name.parts:
            raise InputError(f"environment.files: {pattern} is outside {folder}. Move or link it there.")
        matches = (
            [str(name)]
            if (folder / name).exists()
            else glob.iglob(str(name), root_dir=folder, recursive=True)
        )
        is_matched = False
        for file in (file for match in matches for file in _files_in(folder / match)):
            is_matched = True
            if (key := file.relative_to(folder).as_posix()) not in files:
                files[key], size = file, size + file.stat().st_size
            if size > MOST_DATA_BYTES or len(files) > MOST_DATA_FILES:
                raise InputError(
                    f"environment.files holds over {_LIMIT}. "
                    "Keep large data on a disk that every node has, and name it by its whole path."
                )
        if not is_matched:
            raise InputError(f"environment.files: there is no file {pattern} in {folder}.")
    return _encoded(files)


def keep_data(read: dict[str, Path]) -> tuple[dict[str, str], str]:
    """As `read_data`, for the files that the environment was seen to read. With a note for the user."""
    secret = [name for name in read if _is_hidden(Path(name)) or any(map(names_secret, Path(name).parts))]
    files = {name: read[name] for name in read.keys() - secret}
    left = _naming("Left out as possible secrets, unless environment.files lists them", secret)
    if len(files) > MOST_DATA_FILES or sum(file.stat().st_size for file in files.values()) > MOST_DATA_BYTES:
        return {}, _naming(
            f"The environment's data is over {_LIMIT}, so it is not kept, and every node needs it", read
        )
    return _encoded(
        files
    ), f"{_naming('Kept with the run, as data of the environment', files)} {left}".strip()


def _naming(heading: str, files: Collection[str]) -> str:
    more = f" and {len(files) - _MOST_NAMED:,} more" * (len(files) > _MOST_NAMED)
    return f"{heading}: {', '.join(sorted(files)[:_MOST_NAMED])}{more}." if files else ""


def _is_hidden(path: Path) -> bool:
    """Such files hold tools' settings and secrets."""
    return any(part.startswith(".") for part in path.parts)


def _encoded(files: dict[str, Path]) -> dict[str, str]:
    try:
        return {key: base64.b64encode(files[key].read_bytes()).decode() for key in sorted(files)}
    except OSError as error:
        raise InputError(f"environment.files: cannot read {error.filename}: {error.strerror}.") from None


def _files_in(path: Path) -> Iterator[Path]:
    inside = (file for file in path.rglob("*") if not _is_hidden(file.relative_to(path)))
    return (file for file in chain([path], inside) if file.is_file() and "__pycache__" not in file.parts)


def holds(folder: str | Path, name: str, content: str) -> bool:
    file, wanted = Path(folder, name), base64.b64decode(content)
    return os.path.isfile(file) and file.stat().st_size == len(wanted) and file.read_bytes() == wanted


def laid_out(data: dict[str, str]) -> str:
    """A folder in the cache that holds these files."""
    from selfplay.cache import cache_folder

    digest = hashlib.sha256(repr(sorted(data.items())).encode()).hexdigest()[:24]
    folder = cache_folder().absolute() / f"files-{digest}"
    if any(Path(name).is_absolute() or ".." in Path(name).parts for name in data):
        raise InputError("This run is damaged: a stored file has a path outside its folder.")
    try:
        for name, content in data.items():
            if not holds(folder, name, content):
                file = folder / name
                file.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.NamedTemporaryFile(dir=folder.parent, delete=False) as draft:
                    draft.write(base64.b64decode(content))
                os.replace(draft.name, file)  # other processes do the same
    except OSError as error:
        raise InputError(
            f"Cannot put environment.files in {folder}: {error.strerror}. Set SELFPLAY_CACHE to another folder."
        ) from None
    return str(folder)
