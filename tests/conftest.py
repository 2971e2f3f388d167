import signal

import torch

import selfplay  # noqa: F401 (turns ONNX Runtime's telemetry off, before any test imports it)

# As in every actor. Small networks gain nothing from threads, and lose much on a busy machine.
torch.set_num_threads(1)

# Under `nohup`, or in a script's background, the commands that tests start would inherit ignored signals.
# A handler is not inherited.
for number in (signal.SIGHUP, signal.SIGINT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)
