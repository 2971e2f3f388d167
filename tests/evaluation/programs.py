"""Real and faulty engines for the tests."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest

from evaluation.players.engines.process import DEBIAN_GAMES

GNU_GO = "gtp:gnugo --mode gtp --level 1 --chinese-rules --seed 1"


def is_installed(program):
    return bool(shutil.which(program) or shutil.which(program, path=DEBIAN_GAMES))


def needs(program):
    return pytest.mark.skipif(not is_installed(program), reason=f"{program} is not installed")


def scripted(protocol, fault, pid_file):
    script = Path(__file__).with_name("scripted_engine.py")
    return f"{protocol}:{shlex.join([sys.executable, '-I', str(script), fault, str(pid_file)])}"
