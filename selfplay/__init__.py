"""Producing games: rules, networks, search, acting and policies."""

import os

# ONNX Runtime reads this once, on import. Without it, it makes a device id and queues reports for upload.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
