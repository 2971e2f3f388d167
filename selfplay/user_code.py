"""Running a user's Python file from its text, and blaming its lines for its errors."""

import hashlib
import re
import sys
import tokenize
import traceback
from pathlib import Path
from types import ModuleType

from selfplay.errors import InputError

FILE_NAME = re.compile(r"(?!gym:)\s*(?P<path>.+?\.py)(?::(?P<member>.*?))?\s*", re.IGNORECASE)


def game_source(name: str) -> str | None:
    """The text of the file that a game's name points to, if it points to one."""
    parts = FILE_NAME.fullmatch(name)
    if not parts:
        return None
    path = Path(parts["path"]).expanduser()
    try:
        with tokenize.open(path) as file:
            return file.read()
    except OSError as error:
        raise InputError(f"Cannot read the game file {path}: {error.strerror}.") from error
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not text that Python can read ({error}). Save it as UTF-8.") from error


class UserFile:
    """A file that has been run as a module of its own. Its folder is never on the import path."""

    MODULE_PREFIX = "selfplay_user_file_"

    def __init__(self, path: str, source: str) -> None:
        self.name = Path(path).name
        self.digest = hashlib.sha256(source.encode()).hexdigest()[:12]
        self.module = ModuleType(self.MODULE_PREFIX + self.digest)
        # Dataclasses and pickle look a class's module up by name.
        sys.modules[self.module.__name__] = self.module
        try:
            code = compile(source, f"<{self.name}>", "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            line, cause = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
            raise InputError(f"{self.name}, line {line}: {type(error).__name__}: {cause}") from error
        try:
            exec(code, vars(self.module))
        except (Exception, SystemExit) as error:
            raise InputError(self.blame(error)) from error

    def blame(self, error: BaseException) -> str:
        """The error, after the last of this file's lines that led to it."""
        lines = [
            line
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_code.co_filename == f"<{self.name}>"
        ]
        place = f"{self.name}, line {lines[-1]}" if lines else self.name
        return f"{place}: {type(error).__name__}: {error}"
