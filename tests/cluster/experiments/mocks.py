"""A Jobs API that only pretends to train, and an S3 server that can be taken away. Both are on loopback."""

import contextlib
import threading
import time

import flask
import ray
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

import cluster
from cluster.runs.control import write_status


@contextlib.contextmanager
def serving(app):
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server.port
    finally:
        server.shutdown()


class MockJobsApi:
    """A job runs until `finish`. `on_request` may return an answer that replaces the true one."""

    def __init__(self, storage="runs", resources=None):
        self.storage, self.jobs, self.running, self.most_at_once = storage, {}, [], 0
        self.on_request = lambda request: None
        node = {"node_id": "head", "resources_total": resources or {"CPU": 8}, "labels": {}}
        node |= {
            "node_ip": "127.0.0.1",
            "is_head_node": True,
            "state": "ALIVE",
            "node_name": "head",
            "state_message": None,
        }
        counts = dict.fromkeys(["total", "num_after_truncation", "num_filtered"], 1)
        listing = {"result": True, "data": {"result": {"result": [node], **counts}}}
        self.app = app = flask.Flask(__name__)
        app.add_url_rule("/api/version", "version", lambda: {"ray_version": ray.__version__})
        app.add_url_rule("/api/packages/<path:name>", "package", lambda name: {})
        app.add_url_rule("/api/v0/nodes", "nodes", lambda: listing)
        app.add_url_rule("/api/jobs/", "submit", self._submit, methods=["POST"])
        app.add_url_rule("/api/jobs/<name>", "job", lambda name: self.jobs.get(name) or ("No such job.", 404))
        app.after_request(lambda true: app.make_response(self.on_request(flask.request) or true))

    def _submit(self):
        name = flask.request.json["submission_id"]
        if name in self.jobs:
            return f"Job with submission_id {name} already exists.", 500
        self.jobs[name] = {"type": "SUBMISSION", "entrypoint": "", "status": "RUNNING"}
        run = cluster.open_run(f"{self.storage}/{flask.request.json['metadata']['run']}")
        write_status(run.folder, run.attempt(), run.status().model_copy(update={"all_started": True}))
        self.running.append(run)
        self.most_at_once = max(self.most_at_once, len(self.running))
        return {"job_id": name, "submission_id": name}

    def finish(self, state="finished"):
        while self.running:
            run = self.running.pop()
            write_status(run.folder, run.attempt(), run.status().ended(state, "The mock said so."))


class FlakyS3:
    """The buckets of `s3_storage`. It fails with 403, since Arrow itself retries other errors for six seconds."""

    def __init__(self):
        self._true, self._back_at, self.refused = DomainDispatcherApplication(create_backend_app), 0.0, 0

    def go_away(self, seconds):
        self._back_at = time.monotonic() + seconds

    def __call__(self, environment, start_response):
        if time.monotonic() < self._back_at:
            self.refused += 1
            return flask.Response(status=403)(environment, start_response)
        return self._true(environment, start_response)
