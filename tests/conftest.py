import os
import signal
import tempfile
from pathlib import Path

import torch

import selfplay  # noqa: F401 (turns ONNX Runtime's telemetry off, before any test imports it)

# Tests never touch the user's folders. Their cache lasts from one session to the next, and what they trust does not.
os.environ["SELFPLAY_CACHE"] = str(Path(__file__).parents[1] / ".pytest_cache" / "selfplay")
_trust_store = tempfile.TemporaryDirectory(prefix="selfplay-tests-")
os.environ["SELFPLAY_TRUST_STORE"] = _trust_store.name
os.environ.pop("SELFPLAY_TRUST_CODE", None)
# So that a job gets one worker and the same defaults on any machine.
os.environ["SELFPLAY_CORES"] = "1"

# As in every actor. Small networks gain nothing from threads, and lose much on a busy machine.
torch.set_num_threads(1)

# Under `nohup`, or in a script's background, the commands that tests start would inherit ignored signals.
# A handler is not inherited.
for number in (signal.SIGHUP, signal.SIGINT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)
