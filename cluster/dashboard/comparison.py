"""Which runs are seeds of one experiment, and how experiments differ."""

import hashlib
import json
import os
from collections import Counter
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


@dataclass
class Group:
    """Runs that are drawn as one line."""

    runs: list[Run]
    settings: dict[str, Any]
    label: str = ""


def group_runs(runs: Sequence[Run], join_seeds: bool) -> list[Group]:
    """A run that failed is joined with none, and nor is one that repeats a seed: neither is one more sample."""
    groups: dict[str, Group] = {}
    apart: dict[str, str] = {}
    for run in runs:
        settings = flat_settings(run.job())
        if (code := run.record.code) or code.files:
            settings["own code"] = hashlib.sha256(
                code.model_dump_json(exclude={"folder", "module_folder"}).encode()
            ).hexdigest()[:8]
        seed, key = settings.pop("seed", None), json.dumps(settings, sort_keys=True)
        if (state := run.status().state) in ("failed", "lost"):
            apart[run.location] = f" ({state})"
        elif join_seeds and key in groups and seed in groups[key].settings["seed"]:
            apart[run.location] = f" (seed {seed} again)"
        key = key if join_seeds and run.location not in apart else run.location
        group = groups.setdefault(key, Group([], {"seed": []} | settings))
        group.runs.append(run)
        group.settings["seed"] = sorted([*group.settings["seed"], seed])
    for group in groups.values():
        group.label = _label(group.runs) + apart.get(group.runs[0].location, "")
    for label, count in Counter(group.label for group in groups.values()).items():
        for group in (group for group in groups.values() if count > 1 and group.label == label):
            group.label = ", ".join(run.name for run in group.runs)
    return list(groups.values())


def _label(runs: list[Run]) -> str:
    if len(runs) == 1:
        return runs[0].name
    if (sweep := runs[0].record.sweep) and (
        swept := {k: v for k, v in sweep.settings.items() if k != "seed"}
    ):
        words = (
            value if isinstance(value, str) else f"{key} {json.dumps(value)}" for key, value in swept.items()
        )
        return f"{', '.join(words)} ({len(runs)} seeds)"
    shared = os.path.commonprefix([run.name for run in runs])  # noqa: RUF071 (names, not paths)
    return f"{shared}… ({len(runs)} runs)"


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
