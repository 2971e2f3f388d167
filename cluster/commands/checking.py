"""Commands about job files."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cluster import wording
from cluster.commands.options import JobArgument, JsonOption, SetOption
from cluster.commands.output import print_fields, print_json, print_rows, print_table
from selfplay.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from cluster.jobs.job import Job

commands = typer.Typer()


@commands.command()
def check(job: JobArgument, settings: SetOption = None, as_json: JsonOption = False) -> None:
    """Validate a job, and say what would run and how it would be evaluated."""
    from cluster.jobs.loading import job_of, read_document
    from cluster.machine import check_memory
    from learner.memory import learner_bytes, worker_bytes

    document, file = read_document(job, settings)
    if document.values.get("sweep") is not None:
        from cluster.experiments.queue import checked_entries
        from cluster.experiments.sweep import read_sweep

        rows = [entry.row() for entry in checked_entries(read_sweep(job, settings), "auto", local=False)]
        print_rows(rows, as_json, ["name", "state"])
        return
    loaded = job_of(document, file)
    loaded.check_rules(games=100)
    loaded.check_evaluation()
    loaded.check_engine(start=True)
    loaded.check_training()
    resolved, spec, network = loaded.job, loaded.game.spec, loaded.algorithm.architecture.describe()
    memory = {
        "learner": learner_bytes(loaded.algorithm),
        "worker": worker_bytes(loaded.algorithm, resolved.workers),
    }
    notes = list(loaded.notes)
    try:
        check_memory(loaded, resolved.workers.count)
    except InputError as shortage:  # only a note, since the job may be meant for a cluster
        notes.append(str(shortage))
    if as_json:
        print_json(
            {
                "job": resolved.model_dump(mode="json"),
                "backend": loaded.game.backend,
                "network": network,
                "notes": notes,
                "memory_bytes": memory,
                "metric": loaded.plan.metric,
                "policy": loaded.plan.policy,
                "evaluation": loaded.plan.description,
            }
        )
        return
    stops = resolved.stop.model_dump(exclude_none=True)
    sizes = [f"{key} {value}" for key, value in network["args"].items() if value or resolved.network.is_own]
    print_fields(
        [
            ("name", resolved.name),
            ("storage", resolved.storage),
            ("game", f"{resolved.game}: {wording.counted(spec.players, 'player')}, {spec.actions:,} actions"),
            ("back end", loaded.game.backend),
            ("rules", "passed the conformance check" if loaded.code.has_game else None),
            ("algorithm", f"{resolved.algorithm.kind}, judged by its {loaded.plan.policy} policy"),
            *((f"  {key}", value) for key, value in _flat(resolved.algorithm.model_dump(exclude={"kind"}))),
            ("schedules", f"span {_schedule_span(resolved)}"),
            ("network", f"{', '.join(map(str, [network['kind'], *sizes]))}, {network['weights']:,} weights"),
            ("records", _use_of_records(resolved)),
            *(("note", note) for note in notes),
            (
                "workers",
                f"{resolved.workers.count}, with {wording.counted(resolved.workers.cpus, 'CPU')} each",
            ),
            ("learner", f"device {resolved.learner.device}"),
            ("memory", ", ".join(f"{role} up to {size / 2**30:,.1f} GiB" for role, size in memory.items())),
            ("evaluation", loaded.plan.description),
            ("stops at", " or ".join(f"{key} {value:g}" for key, value in stops.items())),
        ]
    )


def _use_of_records(job: "Job") -> str | None:
    if job.records is None:
        return None
    return f"{job.records.steps:,} updates before self-play, and {job.records.share:.0%} of the later ones"


def _schedule_span(job: "Job") -> str:
    limits = (
        {"steps": job.algorithm.anneal_steps} if job.algorithm.anneal_steps else job.stop.limits._asdict()
    )
    return next(f"{limit:,.10g} {unit}" for unit, limit in limits.items() if limit)


def _flat(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


@commands.command()
def presets(
    name: Annotated[str | None, typer.Argument(help="Print this preset, to start a job file from.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the job files that come with selfplay."""
    from cluster.jobs.document import Document
    from cluster.jobs.presets import preset_files

    files = preset_files()
    if name is not None and name not in files:
        raise InputError(f"There is no preset '{name}'.{did_you_mean(name, files)}")
    jobs = {preset: Document.parse(file.read_bytes(), preset).values for preset, file in files.items()}
    rows = [
        {
            "name": preset,
            "game": job["game"],
            "algorithm": preset.rpartition("-")[2],
            "stop": job.get("stop", {}),
        }
        for preset, job in jobs.items()
    ]
    if as_json:
        print_json(jobs[name] if name else rows)
    elif name:
        print(files[name].read_text("utf-8"), end="")
    else:
        for row in rows:
            row["stop"] = " or ".join(f"{key} {value}" for key, value in row["stop"].items())
        print_table(["name", "game", "algorithm", "stops at"], (list(row.values()) for row in rows))


@commands.command()
def schema() -> None:
    """Print the job file's JSON Schema, for editors."""
    from cluster.jobs.job import json_schema

    print_json(json_schema())
