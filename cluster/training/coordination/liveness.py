"""Telling an actor that is frozen from one that is slow, or that waits for another."""

from collections.abc import Callable, Mapping

from cluster.training.actors.messages import LearnerReport
from cluster.training.coordination.failures import ActorFailure
from cluster.training.coordination.remote import RemoteActor

SLOW_CALL_FACTOR = 5
"""Times `recovery.frozen_seconds`, for a start, a save or an evaluation. Any of them may take minutes."""
PLACING_SECONDS = 30.0
_SLOW_CALLS = {
    "start": "Its start",
    "join": "Meeting the other learners",
    "save": "A save",
    "evaluate": "An evaluation",
}


class Liveness:
    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._silences: Mapping[int, float] = {}
        self._learners_are_warm = False
        self._checked_at = self._awake_since = now()

    def on_report(self, report: LearnerReport) -> None:
        """Workers talk only to the learners, so their report says how long each has been silent."""
        self._silences = report.silences
        self._learners_are_warm |= "loss" in report.metrics

    def forget_learners(self) -> None:
        self._silences, self._learners_are_warm = {}, False

    def has_played(self, actor: RemoteActor) -> bool:
        return actor.number in self._silences

    def check(self, actor: RemoteActor, allowed: float, partners: list[RemoteActor] | None) -> None:
        """`partners` are the actors that a worker calls, or None while one of them is missing."""
        now, slow = self._now(), allowed * SLOW_CALL_FACTOR
        # The coordinator was suspended or held up, and the actors may have been too. Their time starts again.
        if now - self._checked_at > allowed / 2:
            self._awake_since = now
        self._checked_at = now

        def limit(seconds: float, most: float, what: str) -> None:
            if min(seconds, now - self._awake_since) > most:
                raise ActorFailure(f"{what} {seconds:.0f} s.", "timed out")

        if actor.live is None:
            if actor.node:  # the limit leaves the supervisor time to see whether it lacks room
                limit(now - actor.headed_since, 2 * PLACING_SECONDS + slow, "Its process did not come up in")
            return
        for method, what in _SLOW_CALLS.items():
            limit(actor.seconds_in(method), slow, f"{what} did not end in")
        if actor.role == "worker":
            silence, compiling = self._workers_silence(actor, partners) if partners else (0.0, False)
        else:
            silence, compiling = _unanswered(actor), actor.role == "learner" and not self._learners_are_warm
        limit(silence, slow if compiling else allowed, "It was frozen, with no sign of life for")

    def _workers_silence(self, worker: RemoteActor, partners: list[RemoteActor]) -> tuple[float, bool]:
        """For how many seconds, and whether it may still be compiling. It is heard only while they answer."""
        playing, excused = worker.seconds_in("play"), max(map(_unanswered, partners))
        if self.has_played(worker):
            return min(self._silences[worker.number], playing) - excused, False
        return min(playing, self._now() - max(partner.ready_at for partner in partners)) - excused, True


def _unanswered(actor: RemoteActor) -> float:
    return actor.seconds_in("report" if actor.role == "learner" else "locate")
