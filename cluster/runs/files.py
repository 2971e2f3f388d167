"""The files that a run is given as it is created, beside its record and its job."""

import re

POSITIONS_FILE = "positions"
RECORDS_FILE = "records.jsonl"
EXPORTS_FILE = "networks.json"
INITIAL_WEIGHTS_FILE = "start.safetensors"


def opponent_file(index: int) -> str:
    return f"opponent-{index}.safetensors"


def is_given_file(name: str) -> bool:
    fixed = POSITIONS_FILE, RECORDS_FILE, EXPORTS_FILE, INITIAL_WEIGHTS_FILE
    return name in fixed or bool(re.fullmatch(r"opponent-\d+\.safetensors", name))
