"""On import, names any file of the user's that hides one of the other three packages."""

import importlib.util
import sys
from pathlib import Path

# On a node the packages lie apart, so each is known by a folder inside it.
for _name, _inside in {"selfplay": "kernels", "learner": "algorithms", "evaluation": "sampled"}.items():
    if (_spec := importlib.util.find_spec(_name)) and not _spec.origin:
        # A bare folder, such as a clone or one for results, yields to a package anywhere on the path.
        sys.path.append(str(Path(__file__).parents[1]))
    elif _spec and not Path(str(_spec.origin)).with_name(_inside).is_dir():
        raise ImportError(f"{_spec.origin} hides selfplay's own package '{_name}'. Rename yours.", name=_name)
