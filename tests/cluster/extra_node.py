"""Joins one more node to a local cluster and blocks: python extra_node.py ADDRESS CPUS GPUS AGENT_PORT

`ray start --address` is not available while Ray is kept on loopback, so this does what `ray.cluster_utils` does.
"""

import os
import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

if __name__ == "__main__":
    address, cpus, gpus, agent_port = sys.argv[1:]
    settings = RayParams(
        gcs_address=address,
        num_cpus=int(cpus),
        num_gpus=int(gpus),
        object_store_memory=200_000_000,
        node_manager_port=0,
        # Nodes that start together would pick the same names.
        raylet_socket_name=os.path.abspath(f"raylet-{os.getpid()}"),
        plasma_store_socket_name=os.path.abspath(f"plasma-{os.getpid()}"),
        min_worker_port=0,
        max_worker_port=0,
        dashboard_agent_listen_port=int(agent_port),
        include_log_monitor=False,
    )
    node = Node(settings, head=False)
    signal.pause()
