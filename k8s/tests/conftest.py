"""A real Kubernetes API server on loopback, with KubeRay's schemas and no operator, node or container."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
import yaml


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def running(program, log, **flags):
    command = [program, *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items())]
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
        try:
            yield
        finally:
            process.kill()
            process.wait()


def write_kubeconfig(folder, port, token):
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(yaml.safe_dump(config))


@pytest.fixture(scope="session")
def kubectl(tmp_path_factory):
    missing = [name for name in ("etcd", "kube-apiserver", "kubectl", "openssl") if not shutil.which(name)]
    schemas = Path(os.environ.get("SCHEMAS") or "unset")
    if missing or not schemas.is_dir():
        pytest.exit(
            f"Needs SCHEMAS=FOLDER and programs on PATH (missing: {missing}). See docs/kubernetes.md.", 2
        )
    folder = tmp_path_factory.mktemp("kubernetes")
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token, key = free_port(), secrets.token_hex(), folder / "accounts.key"
    (folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    write_kubeconfig(folder, port, token)

    def call(*arguments, documents=()):
        command = ["kubectl", f"--kubeconfig={folder}/kubeconfig", f"--cache-dir={folder}/cache", *arguments]
        manifest = yaml.safe_dump_all(documents)
        return subprocess.run(command, input=manifest, capture_output=True, text=True, timeout=120)

    with (
        running(
            "etcd",
            folder / "etcd.log",
            data_dir=folder / "etcd",
            listen_client_urls=store,
            advertise_client_urls=store,
            listen_peer_urls=peer,
        ),
        running(
            "kube-apiserver",
            folder / "apiserver.log",
            etcd_servers=store,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=port,
            endpoint_reconciler_type="none",
            cert_dir=folder,
            token_auth_file=folder / "tokens.csv",
            service_account_key_file=key,
            service_account_signing_key_file=key,
            service_account_issuer="test",
            service_cluster_ip_range="10.0.0.0/24",
            # No controller runs, so namespaces have no default account.
            disable_admission_plugins="ServiceAccount",
        ),
    ):

        def retry(*arguments):
            deadline = time.monotonic() + 120
            while call(*arguments).returncode:
                assert time.monotonic() < deadline, (folder / "apiserver.log").read_text()[-3000:]
                time.sleep(0.5)

        retry("get", "--raw=/readyz")
        call("create", "-f", schemas).check_returncode()
        retry("get", "rayclusters,rayjobs")
        yield call
