"""Taking a checkpoint away, as ONNX or safetensors."""

import json
import os
from pathlib import Path
from typing import Any

from cluster.commands.output import check_can_write
from cluster.runs.reader import Reference, open_checkpoint
from selfplay.errors import InputError
from selfplay.policies.export import describe, step_to_onnx, to_onnx, to_safetensors


def export(
    checkpoint: Reference,
    output: str | os.PathLike[str] = "policy.onnx",
    *,
    policy: str | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Write the network and a description of its inputs, and return what `selfplay export --json` prints."""
    output = Path(output)
    encode = {".onnx": to_onnx, ".safetensors": to_safetensors}.get(output.suffix.lower())
    if encode is None:
        raise InputError(f"{output} must end in .onnx or .safetensors.")
    opened = open_checkpoint(checkpoint)
    network = opened.policy(policy)
    text = json.dumps({"run": opened.run.name, "step": opened.step, **describe(network)}, indent=2)
    description = json.loads(text)
    files = {output: encode(network, description), Path(f"{output}.json"): f"{text}\n".encode()}
    if network.model.architecture.step and encode is to_onnx:
        files[output.with_suffix(f".step{output.suffix}")] = step_to_onnx(network.model)
    for path in files:
        check_can_write(path, force)
    try:
        for path, content in files.items():
            path.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}.") from None
    return {"file": str(output), **description}
