"""From what the user typed to a job with nothing left open, checked against its game."""

from __future__ import annotations

import contextlib
import math
import os
import re
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar, get_args

from cluster.jobs.document import MOST_BYTES, Document, JobSource, Overrides
from cluster.jobs.job import Job
from cluster.jobs.objects import name_objects
from cluster.jobs.opponents import read_opponent
from cluster.jobs.presets import preset_files
from cluster.jobs.records import GivenRecords, gather_records
from cluster.jobs.validation import validate, validate_environment, validate_own_algorithm
from cluster.runs.code import trust
from cluster.runs.code.environment_files import keep_data
from cluster.runs.code.environment_trial import files_read
from cluster.runs.code.user_code import UserCode
from cluster.runs.reader import SweepMember, open_checkpoint
from cluster.storage import absolute_location
from evaluation.evaluator import Evaluator, Plan
from evaluation.players.engines import engine_for
from evaluation.sampled.league import check_league
from evaluation.sampled.positions import MAX_FILE_BYTES
from learner.algorithm import Algorithm
from learner.algorithms import ALGORITHMS, algorithm_class, build_algorithm, default_algorithm
from learner.budget import Budget
from learner.memory import replay_warning, worker_bytes
from learner.players import WorkerPlayer
from learner.recipe import Choice, Recipe
from learner.replay.records import USUAL_PASSES
from learner.training.initial_weights import InitialWeights, fitting_weights
from selfplay.errors import InputError, did_you_mean
from selfplay.games import Backend, Game
from selfplay.games.conformance import check_game
from selfplay.games.custom.checks import advice, check_class
from selfplay.games.environments.names import parse_name
from selfplay.games.environments.settings import Calibration, EnvironmentSettings, is_environment
from selfplay.policies.policy import UniformPolicy
from selfplay.records.files import find_files
from selfplay.user_code import read_source

T = TypeVar("T")

USUAL_WARM_UP_SECONDS = 10.0


@dataclass(frozen=True)
class LoadedJob:
    job: Job
    game: Game
    algorithm: Algorithm
    code: UserCode
    positions: bytes | None
    """The content of `evaluator.positions`."""
    named: bool = True
    """The user chose the name."""
    file: Path = Path("job.yaml")
    given: frozenset[str] = frozenset()
    """The keys under `algorithm` that the user set."""
    records: GivenRecords | None = None
    opponents: tuple[bytes, ...] = ()
    """Those of the league, as the run stores them."""
    sweep: SweepMember | None = None
    data_note: str = ""
    choices: tuple[Choice, ...] = ()

    @property
    def own_code(self) -> list[trust.Code]:
        return self.code.parts(self.job.model_dump(mode="json")) + trust.engine(self.job.evaluator.engine)

    def remember_code(self) -> None:
        """From now on, this user's commands on this machine run it unasked."""
        trust.remember(self.own_code)

    @cached_property
    def initial_weights(self) -> InitialWeights | None:
        if (reference := self.job.start_from) is None:
            return None
        try:
            checkpoint = _here_or_beside(self.file, lambda: open_checkpoint(reference))
        except InputError as error:
            raise InputError(f"start_from: {error}") from None
        state = checkpoint.run.checkpoints.intact_state(checkpoint.step) or {}
        weights, note = fitting_weights(self.algorithm, checkpoint.model(), state)
        if not weights:
            raise InputError(
                f"start_from: no weight of {reference} fits this network by name and shape. {note}"
            )
        return InitialWeights(weights, f"Started from {checkpoint.run.name}@{checkpoint.step}. {note}")

    @property
    def calibration(self) -> Calibration | None:
        return getattr(self.game, "calibration", None)

    @property
    def notes(self) -> list[str]:
        notes = [each.export.note for each in self.algorithm.architectures.values()]
        notes += [self.initial_weights.note] if self.initial_weights else []
        notes += [self.records.note] if self.records else []
        notes += advice(self.game) if self.code.source else []
        if self.calibration and self.calibration.reward_scale is None:
            notes.append(
                "Random play met no reward. If rewards are far from 1, set environment.reward_scale."
            )
        notes += [self.data_note, replay_warning(self.algorithm) or "", *self.algorithm.warnings()]
        return list(dict.fromkeys(filter(None, notes)))

    @cached_property
    def plan(self) -> Plan:
        """How checkpoints will be judged. The first time, this compiles a small game's tree."""
        job = self.job
        return Evaluator(self.game, job.evaluator, self.algorithm.headline, self.positions).plan

    def check_rules(self, games: int) -> None:
        if self.code.has_game:
            (check_class if self.code.source else check_game)(self.game, games)

    def check_training(self) -> None:
        """Take a user's own network or algorithm through a few moves and one update."""
        if self.code.network is not None or self.code.algorithm is not None:
            from learner.training.local import try_an_update

            try_an_update(self.algorithm, self.job.workers)
        if self.code.algorithm is not None and self.job.league:
            workers = self.job.workers.model_copy(update={"device": "cpu"})
            WorkerPlayer(self.algorithm, workers, seed=0, pool=lambda _: UniformPolicy(self.game))

    def check_engine(self, start: bool) -> None:
        """On a cluster only the nodes need have the program, so there it is not started."""
        settings = self.job.evaluator
        if settings.engine is not None:
            engine = engine_for(settings.engine, self.game, settings.engine_seconds)
            if start:
                # Ray's actors have a current folder of their own, so a relative path must fail here too.
                with tempfile.TemporaryDirectory() as empty, contextlib.chdir(empty), engine:
                    pass

    def check_evaluation(self) -> None:
        """Refuse a target that would never be measured, and a positions file that cannot be used."""
        stop = self.job.stop
        if self.positions is not None or stop.nash_conv is not None or stop.mean_return is not None:
            plan = self.plan
            for key, metric in (("nash_conv", "nash_conv"), ("mean_return", "return")):
                if getattr(stop, key) is not None and metric not in (plan.metric, *plan.also):
                    raise InputError(
                        f"stop.{key} can never be met, because it is not measured. {plan.description}"
                    )


def load_job(source: JobSource, settings: Overrides | None = None) -> LoadedJob:
    document, path = read_document(source, settings)
    if document.values.get("sweep") is not None:
        raise InputError(
            f"{document.place(('sweep',))}: this job has a sweep, so it is for `selfplay sweep`. "
            "For one run of it, add --set sweep=null."
        )
    return job_of(document, path)


def read_document(source: JobSource, settings: Overrides | None) -> tuple[Document, Path]:
    """With the job's file. A dictionary counts as one in the current folder."""
    if isinstance(source, Mapping):
        document, path = Document(), Path("job.yaml")
        document.update(source, document.source)
    elif not isinstance(source, str | os.PathLike):
        raise InputError(f"A job is a dictionary, a YAML file or a preset's name, not {source!r:.80}.")
    else:
        path = _find(os.fspath(source))
        try:
            document = Document.parse(_head(path, MOST_BYTES + 1), os.fspath(source))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    document.values.pop("crc32", None)  # so that a run's stored job serves as a job file
    document.update(settings or ())
    name_objects(document)
    return document, path


def job_of(document: Document, path: Path, sweep: SweepMember | None = None) -> LoadedJob:
    # A key with nothing after it, such as a section whose lines are all commented out, takes its default.
    values = document.values = {key: value for key, value in document.values.items() if value is not None}

    game_name, backend = values.get("game"), values.get("backend", "auto")
    if not isinstance(game_name, str) or backend not in get_args(Backend):
        document.values = {"name": "unnamed", "algorithm": {"kind": "alphazero"}} | values
        validate(document)
    assert isinstance(game_name, str), "validation refuses a job without a game"
    environment = validate_environment(document)
    code = _here_or_beside(
        path, lambda: UserCode.of_game(game_name, environment.files, document.sources.get(game_name))
    )
    code, data_note = _with_data_read(code, game_name, environment)
    game = code.load_game(game_name, backend, strict=True, environment=environment)

    named = "name" in values
    section = values.setdefault("algorithm", {})
    kind = section.setdefault("kind", default_algorithm(game)) if isinstance(section, dict) else ""
    values.setdefault("name", _default_name(game_name, str(kind)))
    job = validate(document)

    def source(name: str, role: str) -> str | None:
        return document.sources.get(name) or _here_or_beside(path, partial(read_source, name, role))

    code.network = source(next(iter(job.network.own_kinds), ""), "network")
    code.algorithm = source(job.algorithm.kind, "algorithm")
    code.measures = {name: source(name, "measure") or "" for name in job.evaluator.measures}
    code.load_measures()
    if code.algorithm is not None:
        validate_own_algorithm(document, algorithm_class(job.algorithm.kind, code.algorithm).settings_type)
    budget = Budget(job.stop.limits, max(1, job.workers.count))
    job, choices = _designed(job, algorithm_class(job.algorithm.kind, code.algorithm), game, budget)
    algorithm = build_algorithm(job.algorithm, job.network, game, code.algorithm, code.network, budget=budget)
    worker_bytes(algorithm, job.workers)
    if job.league and not algorithm.plays_leagues:
        raise InputError(
            f"{job.algorithm.kind} cannot train in a league. Its checkpoints can be another run's opponents."
        )
    given = frozenset(key for key, value in section.items() if value is not None)
    job = _resolved(job, algorithm, given)
    positions = _here_or_beside(path, partial(_read_positions, job.evaluator.positions))
    job, records = _with_records(job, algorithm, path)
    opponents = _opponents(job, game, path)
    loaded = LoadedJob(
        job,
        game,
        algorithm,
        code,
        positions,
        named,
        path,
        given,
        records,
        opponents,
        sweep,
        data_note,
        choices,
    )
    trust.grant(each.digest for each in loaded.own_code)  # it has just run, from the user's own files
    return loaded


def _designed(
    job: Job, algorithm: type[Algorithm], game: Game, budget: Budget
) -> tuple[Job, tuple[Choice, ...]]:
    given = {
        "algorithm": job.algorithm.model_dump(exclude_unset=True, by_alias=True),
        "network": job.network.model_dump(exclude_unset=True, exclude_none=True),
    }
    algorithm.design(recipe := Recipe(game, budget, given))
    sections = {name: type(getattr(job, name)).model_validate(recipe.sections[name]) for name in given}
    return job.model_copy(update=sections), tuple(recipe.choices)


def _with_data_read(code: UserCode, game: str, settings: EnvironmentSettings) -> tuple[UserCode, str]:
    """An installed environment is tried only if an argument in its name is a path."""
    if code.data or not is_environment(game):
        return code, ""
    arguments = parse_name(game, "gym:Id(key=value) or pettingzoo:module(key=value)").arguments.values()
    if not code.modules and not any(isinstance(each, str) and os.path.exists(each) for each in arguments):
        return code, ""
    code = code.model_copy(update={"folder": code.folder or os.getcwd()})
    code.data, note = keep_data(files_read(code, game, settings))
    return code, note


def _opponents(job: Job, game: Game, job_file: Path) -> tuple[bytes, ...]:
    if job.league is None:
        return ()
    check_league(game, job.league)
    return tuple(
        _here_or_beside(job_file, partial(read_opponent, name, game)) for name in job.league.opponents
    )


def _with_records(job: Job, algorithm: Algorithm, job_file: Path) -> tuple[Job, GivenRecords | None]:
    if (settings := job.records) is None:
        return job, None
    if type(algorithm).record_samples is Algorithm.record_samples:
        raise InputError(
            f"{job.algorithm.kind} cannot learn from records. alphazero can, and start_from then takes its weights."
        )
    paths = [path for name in settings.files for path in _here_or_beside(job_file, partial(find_files, name))]
    records = gather_records(paths, algorithm.game, settings.skip_bad)
    if settings.steps is None:
        steps = math.ceil(USUAL_PASSES * records.positions / algorithm.settings.batch_size)
        job = job.model_copy(update={"records": settings.model_copy(update={"steps": steps})})
    return job, records


def _resolved(job: Job, algorithm: Algorithm, given: frozenset[str]) -> Job:
    """With nothing left to a default, so that the run means the same to a later release."""
    settings = algorithm.settings.model_dump(mode="json", by_alias=True) | {"kind": job.algorithm.kind}
    if job.algorithm.kind not in ALGORITHMS:
        # Such defaults would not pass as given values. The stored file pins them as well.
        settings = {
            key: value
            for key, value in settings.items()
            if key in job.algorithm.model_fields_set or value not in (None, math.inf, -math.inf)
        }
    if not any(job.stop.limits):
        settings["anneal_steps"] = settings.get("anneal_steps") or algorithm.usual_anneal_steps
    # A run that counts steps or games can be repeated exactly, so no clock may decide anything in it.
    if not ({"warm_up", "warm_up_seconds"} & given or job.stop.steps or job.stop.games):
        settings["warm_up_seconds"] = USUAL_WARM_UP_SECONDS
    return job.model_copy(
        update={
            "algorithm": type(job.algorithm).model_validate(settings),
            "network": job.network.resolved(algorithm.game.spec),
            "storage": absolute_location(job.storage),
        }
    )


def _head(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _find(source: str) -> Path:
    presets = preset_files()
    if source in presets and not os.path.isfile(source):
        return presets[source]
    if not os.path.exists(source):
        hint = did_you_mean(source, presets) or " `selfplay presets` lists the presets."
        raise InputError(f"'{source}' is neither a job file nor a preset.{hint}")
    return Path(source)


def _here_or_beside(job_file: Path, read: Callable[[], T]) -> T:
    """A file that a job names is looked for in the current folder, and then in the job file's."""
    try:
        if (found := read()) not in (None, UserCode()):
            return found
    except trust.Untrusted:
        raise
    except InputError:
        pass
    with contextlib.chdir(job_file.parent):
        return read()


def _read_positions(file: str | None) -> bytes | None:
    try:
        return None if file is None else _head(Path(file).expanduser(), MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read evaluator.positions, {file}: {error.strerror}.") from None


def _default_name(game: str, algorithm: str) -> str:
    short = game.partition("(")[0].rpartition(":")[2]
    words = re.findall(r"\w[\w-]*", f"{short:.60} {algorithm.rpartition(':')[2]:.30}")
    return "-".join([*words, time.strftime("%Y%m%d-%H%M%S")])
