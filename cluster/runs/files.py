"""The files that a run is given as it is created, beside its job."""

import json
import re

RECORD_FILE, SPARE_RECORD_FILE = "run.json", "run.spare.json"
POSITIONS_FILE = "positions"
RECORDS_FILE = "records.jsonl"
EXPORTS_FILE = "networks.json"
INITIAL_WEIGHTS_FILE = "start.safetensors"


def opponent_file(index: int) -> str:
    return f"opponent-{index}.safetensors"


def is_given_file(name: str) -> bool:
    fixed = SPARE_RECORD_FILE, POSITIONS_FILE, RECORDS_FILE, EXPORTS_FILE, INITIAL_WEIGHTS_FILE
    return name in fixed or bool(re.fullmatch(r"opponent-\d+\.safetensors", name))


def whole_lines(content: bytes) -> bytes:
    """For `Folder.load`: raises unless this is JSON Lines, with its last line complete."""
    if not content.endswith(b"\n"):
        raise ValueError("The last line has no end.")
    for line in content.splitlines():
        json.loads(line)
    return content
