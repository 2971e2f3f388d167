import os
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def resting_workers():
    """A run that only has to be alive leaves the cores to the processes that the test is waiting for."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1] / "injected"), prepend=os.pathsep)
        patch.setenv("SELFPLAY_TEST_REST", "0.05")
        yield
