"""How quickly the dashboard answers, and in how much memory, as storage grows.

    python benchmarks/dashboard.py [--browser] [--runs 200] [METRIC_ROWS ...]

The runs are synthetic, and are written in segments as a coordinator's would lie. Each figure is the median
of five requests after a first one. `--browser` also times Chromium, until a page's last chart is drawn.
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import httpx2
import numpy as np
import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.cluster.dashboard.browser import chromium
from tests.cluster.dashboard.stored import StoredRun

MOST_COMPARED = 200
SEEDS = 5
METRICS = ["loss", "policy_loss", "value_loss", "games_per_second", "moves_per_second", "steps_per_second"]
METRICS += ["learner_idle", "workers"]
SEGMENTS = 7  # appends, which merge into four files
QUERY = "SELECT run, avg(value) FROM metrics WHERE metric = 'loss' GROUP BY run ORDER BY 2"


def compared(count):
    return urlencode([("run", f"run-{index:03d}") for index in range(count)])


# The page, and the data that its script then asks for.
VIEWS = {
    "runs": ["/"],
    "one run": ["/runs/run-000", f"/api/charts?{compared(1)}"],
    "compare 10": [f"/compare?{compared(10)}", f"/api/charts?{compared(10)}"],
    "compare 200": [f"/compare?{compared(MOST_COMPARED)}", f"/api/charts?{compared(MOST_COMPARED)}"],
    "query over all metrics": [
        f"/query?{urlencode({'sql': QUERY})}",
        f"/api/query?{urlencode({'sql': QUERY})}",
    ],
    "strategy": ["/runs/run-000/strategy"],
    "play": ["/runs/run-000/play"],
}


def write_runs(storage, runs, rows):
    rng = np.random.default_rng(0)
    for index in range(runs):
        stored = StoredRun(storage, f"run-{index:03d}", seed=index % SEEDS, network={"width": index // SEEDS})
        for steps in np.array_split(np.arange(1, rows // runs // len(METRICS) + 1), SEGMENTS):
            stored.tables["metrics"].append(
                {"step": step, "games": 10 * step, "seconds": float(step), "metric": metric, "value": value}
                for metric in METRICS
                for step, value in zip(steps.tolist(), rng.exponential(steps**-0.5).tolist(), strict=True)
            )
        result = {"metric": "nash_conv", "policy": "greedy", "exact": True}
        stored.tables["results"].append(
            result | {"step": step, "games": 10 * step, "seconds": float(step), "value": rng.random() / step}
            for step in range(1, 100)
        )
        stored.train(0.01)
        if index == 0:
            stored.save()


class PeakMemory(threading.Thread):
    """Of the server and its query process together."""

    def __init__(self, server):
        super().__init__(daemon=True)
        self.server, self.mebibytes = server, 0

    def run(self):
        while self.server.is_running():
            with suppress(psutil.Error):
                resident = sum(each.memory_info().rss for each in [self.server, *self.server.children()])
                self.mebibytes = max(self.mebibytes, resident // 2**20)
            time.sleep(0.05)


def first_and_warm(server, call):
    def clocks():
        # The server's own CPU time, and that of the query processes that it has waited for.
        return np.array([time.perf_counter(), sum(server.cpu_times()[:4])])

    seconds = []
    for _ in range(6):
        started = clocks()
        call()
        seconds.append(clocks() - started)
    wall, cpu = np.median(seconds[1:], axis=0)
    return f"first {seconds[0][0]:6.2f} s, CPU {seconds[0][1]:6.2f} s   warm {wall:6.2f} s, CPU {cpu:6.2f} s"


def fetch(client, paths):
    for path in paths:
        client.get(path).raise_for_status()


def show(page, url):
    page.goto(url)
    page.wait_for_selector("[aria-busy=true]", state="detached")


def measure(storage, with_browser):
    command = [Path(sys.executable).with_name("selfplay"), "dashboard", "--storage", storage, "--port", "0"]
    server = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
    memory = PeakMemory(server)
    memory.start()
    try:
        url = next(word for word in server.stdout.readline().split() if word.startswith("http")).rstrip("/")
        with httpx2.Client(base_url=url, timeout=600, trust_env=False) as client:
            for name, paths in VIEWS.items():
                print(
                    f"  server   {name:24} {first_and_warm(server, partial(fetch, client, paths))}",
                    flush=True,
                )
        if with_browser:
            with chromium() as browser:
                page = browser.new_page()
                page.set_default_timeout(600_000)
                for name, paths in VIEWS.items():
                    print(
                        f"  browser  {name:24} {first_and_warm(server, partial(show, page, url + paths[0]))}",
                        flush=True,
                    )
        print(f"  peak memory {memory.mebibytes} MiB")
    finally:
        server.terminate()
        server.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[1_000_000, 10_000_000])
    parser.add_argument("--browser", action="store_true")
    parser.add_argument("--runs", type=int, default=MOST_COMPARED)
    arguments = parser.parse_args()
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as storage:
            write_runs(storage, arguments.runs, rows)
            print(
                f"{arguments.runs} runs, {rows:,} metric rows, load average {psutil.getloadavg()[0]:.1f}",
                flush=True,
            )
            measure(storage, arguments.browser)


if __name__ == "__main__":
    main()
