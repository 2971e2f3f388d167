"""What keeps a Ray that we start on loopback, silent and small."""

from typing import Any

LOOPBACK_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this binds to 127.0.0.1 on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
}
# Ray asks cloud metadata addresses what it runs on, unless this file is in the head's home.
BOOTSTRAP_FILE = "ray_bootstrap_config.yaml"
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1"
)
# No idle Python process for each CPU, and actors at the command's own priority, not below everything else.
LEAN_PROCESSES: dict[str, Any] = {
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    "worker_niceness": 0,
}
