"""A job file's `sweep`: every combination of its values, each a job with a name that stays the same."""

import copy
import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cluster.jobs.document import Document, JobSource, Key, Overrides
from cluster.jobs.loaded import LoadedJob
from cluster.jobs.loading import job_of
from cluster.jobs.sources import read_document
from cluster.jobs.workers import Venue
from cluster.runs.reader import SweepMember
from selfplay.errors import InputError

MOST_RUNS = 1000
_PLAIN = re.compile(r"[a-z0-9][a-z0-9_.-]{0,31}")


@dataclass(frozen=True)
class Combination:
    name: str
    member: SweepMember
    document: Document
    file: Path

    def load(self, venue: Venue) -> LoadedJob:
        try:
            return job_of(copy.deepcopy(self.document), self.file, venue, self.member)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None


def experiment_of(member: SweepMember) -> str:
    """Equal for the runs that differ only by seed."""
    settings = {key: value for key, value in member.settings.items() if key != "seed"}
    return json.dumps([member.name, settings], sort_keys=True)


def read_sweep(source: JobSource, settings: Overrides | None = None) -> list[Combination]:
    """The first key changes slowest. A job with no sweep is one combination."""
    document, file = read_document(source, settings)
    axes = dict(_axes(document, document.values.pop("sweep", None) or {}, ("sweep",)))
    if (count := math.prod(map(len, axes.values()))) > MOST_RUNS:
        raise InputError(
            f"{document.place(('sweep',))}: this is {count:,} runs, and the limit is {MOST_RUNS:,}."
        )
    name, combinations = document.values.get("name") or file.stem, {}
    for values in itertools.product(*axes.values()):
        chosen, own = dict(zip(axes, values, strict=True)), copy.deepcopy(document)
        # Sections first, so that a key within one is not overwritten by it.
        for key in sorted(chosen, key=len):
            own.put(key, copy.deepcopy(chosen[key]), document.place(("sweep", ".".join(key))))
        own.values["name"] = full = "-".join([str(name), *itertools.starmap(_word, chosen.items())])
        if full in combinations:
            raise InputError(
                f"{document.place(('sweep',))}: two runs would be named {full}. Is a value repeated?"
            )
        member = SweepMember(name=str(name), settings={".".join(key): value for key, value in chosen.items()})
        combinations[full] = Combination(full, member, own, file)
    return list(combinations.values())


def _axes(document: Document, section: Any, place: Key) -> Iterator[tuple[Key, list[Any]]]:
    """Keys may be dotted, or sections within sections."""
    key = tuple(part for each in place[1:] for part in each.split("."))
    if isinstance(section, dict):
        for name, inner in section.items():
            yield from _axes(document, inner, (*place, name))
    elif not (key and all(key) and isinstance(section, list) and section):
        raise InputError(
            f"{document.place(place)}: {'.'.join(place)} must give keys and lists of their values, "
            "such as sweep: {seed: [0, 1, 2]}."
        )
    elif key[0] in ("name", "storage", "sweep"):
        raise InputError(f"{document.place(place)}: {key[0]} is the same for all of a sweep's runs.")
    else:
        yield key, section


def _word(key: Key, value: Any) -> str:
    """It depends on nothing but the value, so adding values to a sweep renames no run."""
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    label = re.sub(r"\W", "", key[-1])
    if isinstance(value, int | float):
        return f"{label}{value}".lower()
    text = json.dumps(value, sort_keys=True)
    start = "_".join(re.findall(r"[a-z0-9]+", text.lower()))[:24]
    return f"{start or label}_{hashlib.sha256(text.encode()).hexdigest()[:6]}"
