"""The coordinator's own CPU time as the workers grow, without Ray: actors answer at once.

    python benchmarks/coordinator.py

Nodes have eight CPUs, and a tenth of the workers find no room.
"""

import time
from concurrent.futures import Future

from timing import machine

from cluster.jobs.loading import load_job
from cluster.runs.control import RunLease
from cluster.runs.status import LiveActor, Status
from cluster.training.actors.messages import Location
from cluster.training.coordination.placement import Node
from cluster.training.coordination.supervisor import Supervisor

TICKS_A_SECOND = 5


class InstantActor:
    def __init__(self, role, node):
        self.handle, self.role, self.place = self, role, node and node.id

    def submit(self, method, *arguments):
        answer = Future()
        if self.place and method == "locate":
            answer.set_result(Location(LiveActor(role=self.role, node=self.place, host="", pid=0), "", 0))
        elif method == "start":
            answer.set_result(("cpu", []))
        return answer

    def node(self):
        return self.place


class InstantCluster:
    def __init__(self, nodes):
        self.time, self.free = 0.0, {f"node-{index}": {"CPU": 8} for index in range(nodes)}

    def now(self):
        return self.time

    def nodes(self):
        return [Node(name, {"CPU": 8}, free) for name, free in self.free.items()]

    def draining_nodes(self):
        return set()

    def launch(self, role, request, node):
        return InstantActor(role, node)


def cpu_seconds(supervisor, runtime, seconds):
    began = time.process_time()
    for _ in range(seconds):
        for _ in range(TICKS_A_SECOND):
            runtime.time += 1 / TICKS_A_SECOND
            supervisor.reconcile()
            fields = {"actors": supervisor.live(), "waiting": supervisor.waiting()}
            status = Status().model_copy(update=fields | {"all_started": supervisor.all_started()})
        status.model_dump_json()
    return time.process_time() - began


def main():
    print(machine())
    print("| workers | µs a worker: to start | each second after |\n| --- | --- | --- |")
    for workers in (100, 1000, 10_000):
        job = load_job("kuhn_poker-policy_gradient", [f"workers.count={workers}"]).job
        runtime = InstantCluster(workers * 9 // 80)
        supervisor = Supervisor(runtime, RunLease("", 0, 1), job, lambda *_: None, lambda *_: None)
        start, steady = cpu_seconds(supervisor, runtime, 2), cpu_seconds(supervisor, runtime, 5) / 5
        assert supervisor.all_started()
        print(f"| {workers:,} | {1e6 * start / workers:.0f} | {1e6 * steady / workers:.0f} |")


if __name__ == "__main__":
    main()
