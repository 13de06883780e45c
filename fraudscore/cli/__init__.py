"""The `fraudscore` command, which stands above the core, the trainer and the service.

`app` and `training` are common names, and a user's own package of either name comes first on the
path. The command needs its own, so importing this package points both names at the folders that
lie beside `fraudscore`. Workers import it too, before anything of `app`.
"""

import sys
from pathlib import Path
from types import ModuleType

for _name in ("app", "training"):
    if _name not in sys.modules or getattr(sys.modules[_name], "__file__", None):  # Ours has none.
        sys.modules[_name] = ModuleType(_name)
    sys.modules[_name].__path__ = [str(Path(__file__).parents[2] / _name)]
