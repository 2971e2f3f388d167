"""What Ray costs a worker, and how many workers one learner can listen to. The learner makes no updates here.

    python benchmarks/scaling.py workers
    python benchmarks/scaling.py intake

`workers` trains with one real worker and with two, beside `selfplay bench`. `intake` sends the real learner
recorded batches from stand-ins: threads that run a worker's loop, and sleep for as long as its play took.
"""

import contextlib
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
import torch
from timing import machine, spread

import cluster
from cluster import operations
from cluster.actors.messages import Assignment
from cluster.actors.worker_loop import run_worker
from cluster.jobs.loading import load_job
from cluster.service.connection import ray_session
from learner.bench import WarmPlayer

JOB = """\
game: connect_four
algorithm: {kind: alphazero, search: {simulations: 64}, reuse: 1e-9, replay_size: 100000}
evaluator: {games: 2, opponents: 0}
workers: {precision: fp32}  # `auto` would wait for second weights, which an idle learner never sends
"""
NETWORKS = {"small": "{kind: mlp, width: 128, depth: 2}", "large": "{kind: resnet, width: 64, depth: 3}"}
STAND_INS = {"small": [100], "large": [100, 1000]}
ROUNDS, SECONDS, SETTLING_SECONDS = 3, 15, 10


def moves_through_ray(job, workers):
    settings = [f"workers.count={workers}", f"stop.seconds={SETTLING_SECONDS + SECONDS}"]
    metrics = cluster.train(job, settings).metrics().to_pylist()
    return statistics.mean(
        row["value"]
        for row in metrics
        if row["metric"] == "moves_per_second"
        and SETTLING_SECONDS < row["seconds"] < SETTLING_SECONDS + SECONDS
    )


def moves_without_ray(job):
    loaded = load_job(job, [])
    return WarmPlayer(loaded.algorithm, loaded.job.workers).rates(SECONDS / 2)["moves_per_cpu_second"]


def real_workers(job):
    rounds = [
        (moves_without_ray(job), moves_through_ray(job, 1), moves_through_ray(job, 2)) for _ in range(ROUNDS)
    ]
    print("selfplay bench, moves per CPU second:", spread([alone for alone, _, _ in rounds]))
    print("One worker, over that:", spread([one / alone for alone, one, _ in rounds], 2))
    print("Two workers, over one:", spread([two / one for _, one, two in rounds], 2))


class StandIn:
    def __init__(self, loaded):
        player = WarmPlayer(loaded.algorithm, loaded.job.workers)
        while not (recorded := player.play()).samples:
            pass
        self.recorded, self.ended = recorded, False
        self.seconds = recorded.moves / player.rates(1)["moves_per_cpu_second"]

    def load(self, weights):
        pass

    def play(self):
        time.sleep(self.seconds)
        if self.ended:
            sys.exit()
        return self.recorded


def measure_intake(loaded, stand_in, count):
    import ray
    from ray.exceptions import RayActorError

    from cluster.actors.ray_actors import ACTORS, CALLS_AT_ONCE

    learner = ACTORS["learner"].options(max_concurrency=CALLS_AT_ONCE["learner"]).remote()
    ray.get(learner.start.remote(Assignment(operations.create(loaded), loaded.job, 0)))
    learner.train.remote()
    process = psutil.Process(ray.get(learner.locate.remote()).actor.pid)

    def work(number):
        time.sleep(SETTLING_SECONDS / 2 * number / count)
        with contextlib.suppress(RayActorError):
            run_worker(
                stand_in,
                lambda batch, version: learner.exchange.remote(number, batch, version).future(),
                ray.get,
            )

    def counters():
        report = ray.get(learner.report.remote(loaded.job.stop, range(count), False))
        return report.moves, sum(process.cpu_times()[:2]), time.monotonic()

    stand_in.ended = False
    threads = [threading.Thread(target=work, args=(number,)) for number in range(count)]
    for thread in threads:
        thread.start()
    time.sleep(SETTLING_SECONDS)
    before = counters()
    time.sleep(SECONDS)
    moves, cpu, wall = (late - early for early, late in zip(before, counters(), strict=True))
    stand_in.ended = True
    ray.kill(learner)
    for thread in threads:
        thread.join()
    return moves / wall, cpu / wall


def intake(job):
    print("| network | stand-ins | positions a second: offered | taken in | learner's core |")
    print("| --- " * 5 + "|")
    jobs = {name: load_job(job, [f"network={network}"]) for name, network in NETWORKS.items()}
    with ray_session(None):
        for name, loaded in jobs.items():
            stand_in = StandIn(loaded)
            for count in STAND_INS[name]:
                offered = count * stand_in.recorded.moves / stand_in.seconds
                taken, busy = measure_intake(loaded, stand_in, count)
                print(f"| {name} | {count:,} | {offered:,.0f} | {taken:,.0f} | {busy:.0%} |", flush=True)


def main():
    torch.set_num_threads(1)
    print(machine("ray"))
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job.yaml")
        job.write_text(f"{JOB}storage: {folder}/runs\n")
        {"workers": real_workers, "intake": intake}[sys.argv[1]](job)


if __name__ == "__main__":
    main()
