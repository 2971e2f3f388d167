"""The Ray actors. Each answers `locate` as soon as Ray has placed it, and is then told to `start`.

Slow imports wait for `start`, so that an actor that is loading is not taken for one that has no place.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import traceback
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

import psutil
import ray
from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError, RayTaskError

from cluster.actors.messages import ActorError, Location
from cluster.imports import rare_collections
from cluster.runs.status import LiveActor, Process, Progress, Role
from selfplay.errors import InputError

if TYPE_CHECKING:
    from cluster.actors.messages import LearnerReport, Reply
    from cluster.jobs.job import Job, Stop
    from cluster.runs.control import RunLease
    from cluster.runs.reader import Row, Run
    from selfplay.acting.experience import Experience


def ends_the_run(error: BaseException) -> bool:
    """A replacement would only meet it again."""
    from cluster.runs.control import Superseded
    from cluster.storage import StorageError
    from learner.errors import TrainingError
    from selfplay.games.base import EnvironmentFailure

    if isinstance(error, EnvironmentFailure):  # a simulator may well fail now and then
        return False
    return isinstance(error, InputError | TrainingError | StorageError | Superseded)


@contextlib.contextmanager
def _errors_as_text() -> Iterator[None]:
    """Also for `sys.exit` in a user's code, which Ray would take for an orderly end."""
    try:
        yield
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        if isinstance(error, RayTaskError) or ends_the_run(error):
            raise
        raise ActorError(traceback.format_exc()) from None


def _locate(role: Role) -> Location:
    node = ray.get_runtime_context().get_node_id()
    actor = LiveActor(role=role, node=node, host=socket.gethostname(), pid=os.getpid())
    return Location(actor, Process.current().machine, psutil.Process().create_time())


def kill_process(pid: int, created: float, unresponsive: bool) -> None:
    """If it is unresponsive or suspended, and its id has not passed to another process."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        if abs(process.create_time() - created) < 2 and (
            unresponsive or process.status() == psutil.STATUS_STOPPED
        ):
            process.kill()


def _open_run(lease: RunLease) -> Run:
    if not ray.get_gpu_ids():
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Ray leaves the node's GPUs visible, and they are others'
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])  # or a game could not end its own processes
    return lease.open()


class _Actor:
    def __init__(self) -> None:
        # Until the end of `start`. Ray does most of the importing before that call, as it unpickles the job.
        self._starting = contextlib.ExitStack()
        self._starting.enter_context(rare_collections())


class WorkerActor(_Actor):
    def locate(self) -> Location:
        return _locate("worker")

    @_errors_as_text()
    def start(self, lease: RunLease, job: Job, seed: int) -> None:
        from cluster.jobs.stored import algorithm_of, new_player

        run = _open_run(lease)
        self._player = new_player(run, job, algorithm_of(run, job), seed)
        self._starting.close()

    @_errors_as_text()
    def play(self, learner: Any, number: int) -> None:
        """Returns only when the learner is gone."""
        from cluster.actors.worker_loop import run_worker

        with contextlib.suppress(RayActorError, ObjectLostError, OutOfMemoryError):
            run_worker(
                self._player,
                send=lambda batch, version: learner.exchange.remote(number, batch, version).future(),
                fetch=ray.get,
            )


class LearnerActor(_Actor):
    async def locate(self) -> Location:
        return _locate("learner")

    async def start(self, lease: RunLease, job: Job, seed: int) -> tuple[str, list[str]]:
        """The device, and notes for the run's status."""
        run = _open_run(lease)

        import torch

        from cluster.actors.league_keeper import LeagueKeeper
        from cluster.actors.learner_loop import LearnerLoop
        from cluster.jobs.stored import new_trainer

        torch.set_num_threads(job.learner.cpus)
        trainer = new_trainer(run, job, seed)
        league = LeagueKeeper(run, job.league, seed) if job.league else None
        self._loop = LearnerLoop(run, trainer, job.stop, ray.put, league)
        await self._loop.save(checkpoint=True, replay=False)
        await self._loop.start_league()
        self._starting.close()
        return trainer.device, [f"Learner: {trainer.device_note}.", *self._loop.notes]

    async def train(self) -> None:
        with _errors_as_text():
            await self._loop.train()

    async def exchange(self, worker: int, batch: list[Experience], version: int | None) -> Reply:
        return await self._loop.exchange(worker, batch, version)

    async def report(self, stop: Stop, workers: Collection[int], with_metrics: bool) -> LearnerReport:
        return self._loop.report(stop, workers, with_metrics)

    async def save(self, checkpoint: bool, replay: bool, halt: bool) -> Progress:
        if halt:
            self._loop.halt()
        return await self._loop.save(checkpoint, replay)


class EvaluatorActor(_Actor):
    def locate(self) -> Location:
        return _locate("evaluator")

    @_errors_as_text()
    def start(self, lease: RunLease, job: Job, seed: int) -> str:
        """What will be measured."""
        from cluster.actors.checkpoint_evaluator import CheckpointEvaluator

        self._evaluating = CheckpointEvaluator(_open_run(lease), job)
        self._starting.close()
        return self._evaluating.plan.description

    @_errors_as_text()
    def evaluate(self, step: int) -> list[Row]:
        return self._evaluating.evaluate(step)


ACTORS: dict[Role, Any] = {
    "worker": ray.remote(WorkerActor),
    "learner": ray.remote(LearnerActor),
    "evaluator": ray.remote(EvaluatorActor),
}
CALLS_AT_ONCE: dict[Role, int] = {
    "worker": 1,
    "learner": 100_000,  # every worker may have a call waiting
    "evaluator": 2,  # `locate` answers during a long evaluation, which shows that it is not frozen
}
