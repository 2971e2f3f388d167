"""From Ray's description of a node to ours."""

import re

from cluster.training.coordination.placement import Node, Resources

WORKERS_LABEL = "selfplay/workers"
# M1, M4-Pro and so on. NVIDIA's M10, M40 and M60 have two digits.
_APPLE_GPU = re.compile(r"accelerator_type:(M\d(-\w+)?|Apple-Silicon)")


def node_of(name: str, total: Resources, labels: dict[str, str]) -> Node:
    """Ray counts a Mac's GPU. No actor can use it, so none must ask or wait for it."""
    if any(map(_APPLE_GPU.fullmatch, total)):
        total = {resource: amount for resource, amount in total.items() if resource != "GPU"}
    return Node(name, total, dict(total), "ray.io/node-group" in labels, labels.get(WORKERS_LABEL) != "no")
