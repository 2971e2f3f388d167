"""Getting a module's export: from its run, from the cache, or else from PyTorch."""

import ast
import hashlib
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

from selfplay.cache import cached, is_self_contained
from selfplay.errors import InputError
from selfplay.networks.definition import Definition
from selfplay.networks.latent import step_definition
from selfplay.networks.model import Architecture, Export, export_key

StoredExports = Callable[[Definition], Export | None]
Sample = Callable[[], np.ndarray]
"""Gives a batch of the game's features, on which a user's module is tried."""

_STEP_ROWS = 32
_EXPORTING_CODE = (
    "inputs.py",
    "networks/definition.py",
    "networks/latent.py",
    "networks/model.py",
    "networks/export/graph.py",
    "networks/export/tracing.py",
    "networks/modules/**/*.py",
)


class _Network(NamedTuple):
    export: np.ndarray  # uint8: JSON


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


def exports_of(
    definitions: Sequence[Definition], sample: Sample | None = None, stored: StoredExports | None = None
) -> list[Export]:
    """PyTorch is started once for all that are missing."""

    @cache
    def made() -> list[Export]:
        is_own = any(definition.source is not None for definition in definitions)
        return _export(definitions, sample() if is_own and sample else None)

    def export_of(index: int, definition: Definition) -> Export:
        if stored and (found := stored(definition)):
            return found
        if not is_self_contained(definition.source or ""):
            return made()[index]
        entry = cached(
            _Network,
            export_key(definition) + _exporter_version(),
            lambda: _Network(np.frombuffer(made()[index].model_dump_json().encode(), np.uint8)),
        )
        return Export.model_validate_json(entry.export.tobytes())

    return [export_of(index, definition) for index, definition in enumerate(definitions)]


def architecture_of(
    definition: Definition, export: Export, policies: tuple[str, ...], stored: StoredExports | None
) -> Architecture:
    """A learned model gets the export of its step too."""
    if (step := step_definition(definition)) is None:
        return Architecture(definition, export, policies)
    (of_step,) = exports_of(
        [step], lambda: np.random.default_rng(0).random((_STEP_ROWS, step.spec.features), np.float32), stored
    )
    return Architecture(definition, export, policies, Architecture(step, of_step))


@cache
def _exporter_version() -> str:
    """Of the code that an export depends on, without its comments, docstrings and layout."""
    package, digest = Path(__file__).parents[2], hashlib.sha256()
    for file in sorted(file for pattern in _EXPORTING_CODE for file in package.glob(pattern)):
        digest.update(ast.dump(_WithoutDocstrings().visit(ast.parse(file.read_bytes()))).encode())
    return version("torch") + digest.hexdigest()


def _export(definitions: Sequence[Definition], sample: np.ndarray | None) -> list[Export]:
    """A process that does without PyTorch leaves this to a child, and stays small."""
    if "torch" in sys.modules:
        from selfplay.networks.export.tracing import export

        return [export(definition, sample) for definition in definitions]
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((definitions, sample)),
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    if child.returncode:
        raise InputError(f"The process that builds the network ended with status {child.returncode}.")
    if isinstance(answer := pickle.loads(child.stdout), str):
        raise InputError(answer)
    return answer


if __name__ == "__main__":
    with open(os.dup(1), "wb") as pipe:
        os.dup2(2, 1)  # the user's module may print
        import torch  # noqa: F401 (so that `_export` does the work in this process)

        try:
            pickle.dump(_export(*pickle.load(sys.stdin.buffer)), pipe)
        except InputError as error:
            pickle.dump(str(error), pipe)
