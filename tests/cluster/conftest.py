import os
import uuid

import boto3
import pytest
from moto.server import ThreadedMotoServer

from tests.cluster.helpers import SMALL_JOB


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty current folder, but for a small job.yaml."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("learner.forecast._TIMED_SECONDS", 0.01)  # or every `check` would take a second
    (tmp_path / "job.yaml").write_text(SMALL_JOB)
    return tmp_path


@pytest.fixture(scope="session")
def s3_port():
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    yield server.get_host_and_port()[1]
    server.stop()


@pytest.fixture
def s3_storage(s3_port, monkeypatch):
    """A prefix in a new bucket of an S3 server on loopback."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-key-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    bucket = f"bucket-{uuid.uuid4().hex[:8]}"
    client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{s3_port}", region_name="us-east-1")
    client.create_bucket(Bucket=bucket)
    return f"s3://{bucket}/runs?endpoint_override=127.0.0.1:{s3_port}&scheme=http&region=us-east-1"
