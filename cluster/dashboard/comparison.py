"""Which runs are seeds of one experiment, and how experiments differ."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cluster.runs.reader import Run

_NOT_SETTINGS = ("name", "storage")


def flat_settings(job: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted key, as `--set` takes them."""
    flat = {}
    for key, value in job.items():
        if isinstance(value, Mapping):
            flat.update(flat_settings(value, f"{prefix}{key}."))
        elif prefix + key not in _NOT_SETTINGS:
            flat[prefix + key] = value
    return flat


@dataclass(frozen=True)
class Group:
    """Runs that are drawn as one line."""

    runs: list[Run]
    settings: dict[str, Any]

    @property
    def label(self) -> str:
        if len(self.runs) == 1:
            return self.runs[0].name
        shared = os.path.commonprefix([run.name for run in self.runs])  # noqa: RUF071 (names, not paths)
        return f"{shared}… ({len(self.runs)} runs)"


def group_runs(runs: Sequence[Run], join_seeds: bool) -> list[Group]:
    groups: dict[str, Group] = {}
    for run in runs:
        settings = flat_settings(run.job())
        if (code := run.record.code) or code.files:
            settings["own code"] = hashlib.sha256(
                code.model_dump_json(exclude={"folder", "module_folder"}).encode()
            ).hexdigest()[:8]
        if join_seeds:
            settings.pop("seed", None)
        key = json.dumps(settings, sort_keys=True) if join_seeds else run.name
        groups.setdefault(key, Group([], settings)).runs.append(run)
    return list(groups.values())


def differences(groups: Sequence[Group]) -> dict[str, list[Any]]:
    """Each setting that is not the same everywhere, with its value in each group."""
    keys = dict.fromkeys(key for group in groups for key in group.settings)
    values = {key: [group.settings.get(key) for group in groups] for key in keys}
    differing = [key for key, row in values.items() if any(value != row[0] for value in row)]
    # Kinds come first, and the algorithms' many defaults last.
    differing.sort(
        key=lambda key: (
            not key.endswith(("game", ".kind")),
            key.startswith("algorithm."),
            None in values[key],
        )
    )
    return {key: values[key] for key in differing}
