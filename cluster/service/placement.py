"""What each actor asks of a node, and which node it gets. Arithmetic only."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from cluster.jobs.job import Job
from cluster.runs.status import Role
from cluster.wording import counted
from selfplay.errors import InputError

Resources = dict[str, float]

_ROUNDING = 1e-6
# One core's search keeps only a small part of a GPU busy.
_WORKER_GPU_SHARE = 0.125
_ADVICE = {
    "worker": "Change workers.cpus, workers.device or workers.resources",
    "learner": "Change learner.device or learner.cpus",
    "evaluator": "Change evaluator.cpus",
}


def _covers(supply: Resources, request: Resources) -> bool:
    return all(supply.get(name, 0) + _ROUNDING >= amount for name, amount in request.items())


@dataclass
class Node:
    id: str
    total: Resources
    free: Resources
    autoscaled: bool = False
    """It belongs to a node group of KubeRay or of Ray's cluster launcher, so more nodes may come."""

    def suits(self, request: Resources) -> bool:
        """A node without CPUs, such as a head, runs no work: not even work that asks for none."""
        return self.total.get("CPU", 0) > 0 and _covers(self.total, request)

    def has_room(self, request: Resources) -> bool:
        return self.suits(request) and _covers(self.free, request)

    def take(self, request: Resources) -> None:
        for name, amount in request.items():
            self.free[name] = self.free.get(name, 0) - amount


def request_for(role: Role, job: Job, nodes: Sequence[Node] = ()) -> Resources:
    if role == "worker":
        gpu = {"GPU": _WORKER_GPU_SHARE} if job.workers.device == "cuda" else {}
        return {"CPU": job.workers.cpus, **gpu, **job.workers.resources}
    if role == "evaluator":
        return {"CPU": job.evaluator.cpus}
    # With one GPU in all, workers that want it too must find room beside the learner.
    with_gpu: Resources = {"CPU": job.learner.cpus, "GPU": 0.5 if job.workers.device == "cuda" else 1}
    gpu_is_free = any(node.suits(with_gpu) and node.free.get("GPU", 0) >= with_gpu["GPU"] for node in nodes)
    if job.learner.device == "cuda" or (job.learner.device == "auto" and gpu_is_free):
        return with_gpu
    return {"CPU": job.learner.cpus}


def choose_node(nodes: Sequence[Node], request: Resources, crowding: Counter[str]) -> Node | None:
    """Of those with room: CPU nodes first, then the one with the fewest of this run's workers."""
    return min(
        (node for node in nodes if node.has_room(request)),
        key=lambda node: ("GPU" in node.total, crowding[node.id], -node.free.get("CPU", 0)),
        default=None,
    )


def choose_preemption(
    nodes: Sequence[Node], request: Resources, workers: Sequence[tuple[str | None, Resources]]
) -> tuple[str | None, int]:
    """A node where dismissing some of these workers would make room, and how many it takes."""
    for node in nodes:
        trial = Node(node.id, node.total, dict(node.free))
        held_here = [held for where, held in workers if where == node.id]
        for count, held in enumerate(held_here, start=1):
            trial.take({name: -amount for name, amount in held.items()})
            if trial.has_room(request) and not node.has_room(request):
                return node.id, count
    return None, 0


def _amount_of(name: str, amount: float) -> str:
    return f"{amount / 2**30:.3g} GiB of memory" if name == "memory" else counted(amount, name)


def describe(request: Resources) -> str:
    return (
        " and ".join(_amount_of(name, amount) for name, amount in request.items() if amount)
        or "a node with CPUs"
    )


def explain_wait(role: Role, count: int, request: Resources, nodes: Sequence[Node]) -> str:
    who = f"{counted(count, role)} waiting" if role == "worker" else f"the {role} is waiting"
    why = "none is free" if any(node.suits(request) for node in nodes) else "no node has that"
    return f"{who} for {describe(request)}{' each' if count > 1 else ''}: {why}"


def refuse_what_cannot_fit(job: Job, nodes: Sequence[Node]) -> None:
    """Ray would leave such an actor pending for ever, which only makes sense where nodes are added."""
    if any(node.autoscaled for node in nodes):
        return
    roles: list[Role] = ["learner", "evaluator", "worker"]
    for role in roles:
        request = request_for(role, job)
        if not any(node.suits(request) for node in nodes):
            most = {name: max(node.total.get(name, 0) for node in nodes) for name in request}
            have = " and ".join(_amount_of(name, amount) for name, amount in most.items())
            raise InputError(
                f"{'A' if role == 'worker' else 'The'} {role} needs {describe(request)}, but no node has more "
                f"than {have}, and there is no autoscaler to add one. {_ADVICE[role]}."
            )


def refuse_what_cannot_fit_together(job: Job, nodes: Sequence[Node]) -> None:
    """Without a worker beside the learner no game is played, and `stop.seconds` never starts to count."""
    if any(node.autoscaled for node in nodes):
        return
    learner, worker = request_for("learner", job), request_for("worker", job)
    for learners_node in (node for node in nodes if node.suits(learner)):
        rest = Node(learners_node.id, learners_node.total, dict(learners_node.total))
        rest.take(learner)
        if rest.has_room(worker) or any(node.suits(worker) for node in nodes if node is not learners_node):
            return
    raise InputError(
        f"Beside the learner, which takes {describe(learner)}, no node has {describe(worker)} for a worker, "
        f"and there is no autoscaler to add one. {_ADVICE['worker']}."
    )
