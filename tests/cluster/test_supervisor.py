"""Placing and replacing actors, with stand-ins for Ray's actors and nodes."""

import pytest

from cluster.errors import RunFailed
from cluster.jobs.changes import with_settings
from cluster.jobs.loading import load_job
from cluster.operations import check_place
from cluster.runs.control import RunLease
from cluster.runs.status import LiveActor
from cluster.service import supervisor as supervisor_module
from cluster.service.placement import Node, refuse_what_cannot_fit, refuse_what_cannot_fit_together
from cluster.service.remote import ActorFailure
from cluster.service.supervisor import LEARNER, Supervisor
from selfplay.errors import InputError

pytestmark = pytest.mark.usefixtures("workspace")


class PretendRay:
    """Places an actor where it is headed, or else on any node with room, or else not yet."""

    def __init__(self, monkeypatch, *settings, **nodes):
        self.totals, self.actors, self.events = nodes, [], []
        monkeypatch.setattr(supervisor_module, "list_nodes", self.nodes)
        monkeypatch.setattr(
            supervisor_module, "RemoteActor", lambda *arguments: PretendActor(self, *arguments)
        )
        monkeypatch.setattr(supervisor_module, "_NODE_POLL_SECONDS", 0)
        job = load_job("job.yaml", settings).job
        self.supervisor = Supervisor(
            RunLease("", 0, 1), job, lambda *event: self.events.append(event), lambda *_: None
        )
        self.settle()

    def nodes(self):
        nodes = {name: Node(name, total, dict(total)) for name, total in self.totals.items()}
        for actor in self.actors:
            if actor.place:
                nodes[actor.place].take(actor.request)
        return list(nodes.values())

    def settle(self):
        for _ in range(8):
            self.supervisor.reconcile()

    def places(self, role):
        return sorted(actor.node for actor in self.supervisor.live() if actor.role == role)

    def end(self, actors, death):
        for actor in actors:
            actor.death = death
        self.settle()

    def remove(self, node):
        del self.totals[node]
        lost = [actor for actor in self.actors if actor.place == node]
        for actor in lost:
            actor.place = None
        self.end(lost, ActorFailure("Its node is gone."))


class PretendActor:
    def __init__(self, ray, role, number, request, node):
        self.ray, self.role, self.number, self.request = ray, role, number, request
        self.live = self.place = self.death = self.handle = None
        self.ready, self.calls = False, {}
        self.head_for(node and node.id)
        ray.actors.append(self)

    def head_for(self, node):
        self.node, self.headed_since = node, float("inf")

    def call(self, method, *arguments, then=None):
        self.calls.setdefault(method, then)

    def seconds_in(self, method):
        return 0.0

    def collect(self):
        if self.death:
            raise self.death
        roomy = [node.id for node in self.ray.nodes() if node.has_room(self.request)]
        self.place = self.place or (self.node if self.node in roomy else next(iter(roomy), None))
        if self.place:
            calls, self.calls = self.calls, {}
            for then in filter(None, calls.values()):
                then(LiveActor(role=self.role, node=self.place, host="", pid=self.number))

    def kill(self):
        self.ray.actors.remove(self)


CPU, GPU = {"CPU": 2}, {"CPU": 4, "GPU": 1}


def test_workers_spread_over_cpu_nodes_first_and_the_head_runs_nothing(monkeypatch):
    ray = PretendRay(monkeypatch, "workers.count=2", head={}, gpu=GPU, a=CPU, b=CPU)
    assert (ray.places("learner"), ray.places("worker")) == (["gpu"], ["a", "b"])
    assert ray.places("evaluator") != ["head"]
    ray.supervisor.revise(with_settings(ray.supervisor.job, ["workers.count=9"]))
    ray.settle()
    assert ray.places("worker") == ["a", "a", "b", "b", "gpu", "gpu", "gpu"]
    assert ray.supervisor.waiting() == ["2 workers waiting for 1 CPU each: none is free"]
    ray.totals["added"] = CPU
    ray.settle()
    assert (ray.places("worker").count("added"), ray.supervisor.waiting()) == (2, [])


def test_a_learner_that_lost_its_node_takes_a_workers_place(monkeypatch):
    ray = PretendRay(monkeypatch, "workers.count=9", gpu=GPU, a=CPU)
    ray.remove("gpu")
    assert (ray.places("learner"), ray.places("worker")) == (["a"], ["a"])


def test_a_cuda_learner_waits_visibly_until_a_gpu_node_comes(monkeypatch):
    ray = PretendRay(monkeypatch, "learner.device=cuda", a=CPU)
    assert ray.supervisor.waiting() == ["the learner is waiting for 1 CPU and 1 GPU: no node has that"]
    assert ray.places("worker") == ["a"]
    ray.totals["gpu"] = GPU
    ray.settle()
    assert ray.places("learner") == ["gpu"]


def test_a_missing_gpu_is_refused_only_without_an_autoscaler():
    job = load_job("job.yaml", ["learner.device=cuda"]).job
    refuse_what_cannot_fit(job, [Node("head", {}, {}, autoscaled=True)])
    with pytest.raises(InputError, match="1 GPU"):
        refuse_what_cannot_fit(job, [Node("a", CPU, CPU)])


def test_new_resources_restart_the_workers_but_not_the_learner(monkeypatch):
    ray = PretendRay(monkeypatch, "workers.count=2", a={"CPU": 8})
    learner = ray.supervisor.ready(LEARNER)
    ray.supervisor.revise(with_settings(ray.supervisor.job, ["workers.cpus=2"]))
    ray.settle()
    assert [worker.request for worker in ray.supervisor.workers()] == [{"CPU": 2}] * 2
    assert ray.supervisor.ready(LEARNER) is learner


@pytest.mark.parametrize(("raised", "survived"), [(True, 2), (False, 9)])
def test_an_actor_that_keeps_dying_fails_the_run_with_its_error(monkeypatch, raised, survived):
    ray = PretendRay(monkeypatch, a=CPU)
    for _ in range(survived):
        ray.end(ray.supervisor.workers(), ActorFailure("planted", raised))
    assert ray.places("worker") == ["a"]
    with pytest.raises(RunFailed, match="planted"):
        ray.end(ray.supervisor.workers(), ActorFailure("planted", raised))


def test_losing_many_workers_at_once_is_one_death_each(monkeypatch):
    ray = PretendRay(monkeypatch, "workers.count=30", a={"CPU": 64})
    ray.end(ray.supervisor.workers(), ActorFailure("Its node is gone."))
    assert len(ray.places("worker")) == 30


def test_workers_on_cuda_share_the_only_gpu_with_the_learner(monkeypatch):
    ray = PretendRay(monkeypatch, "workers.device=cuda", "workers.count=3", gpu=GPU)
    assert (ray.places("learner"), ray.places("worker")) == (["gpu"], ["gpu"] * 3)


def test_a_cluster_with_no_room_for_a_worker_beside_the_learner_is_refused():
    job, one = load_job("job.yaml").job, {"CPU": 1}
    refuse_what_cannot_fit_together(job, [Node("a", one, {}), Node("b", one, {})])
    with pytest.raises(InputError, match="Beside the learner"):
        refuse_what_cannot_fit_together(job, [Node("a", one, one)])


def test_a_workers_memory_is_weighed_against_this_machines():
    check_place(load_job("job.yaml", ["workers.resources={memory: 1e9}"]).job, None)
    with pytest.raises(InputError, match="GiB of memory"):
        check_place(load_job("job.yaml", ["workers.resources={memory: 1e15}"]).job, None)
