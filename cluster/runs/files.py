"""The files that a run is given as it is created, beside its record and its job."""

POSITIONS_FILE = "positions"
RECORDS_FILE = "records.jsonl"
EXPORTS_FILE = "networks.json"
INITIAL_WEIGHTS_FILE = "start.safetensors"
