"""Print pip constraints that hold each dependency at the lowest version that we allow."""

import re
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
del extras["dev"], extras["test"]
for requirement in chain(project["dependencies"], *extras.values()):
    if bound := re.match(r"([\w.-]+)(?:\[.*\])?[>=]=([\w.]+)", requirement):
        print(f"{bound[1]}=={bound[2]}")
    elif not requirement.startswith("jevify["):
        raise SystemExit(f"{requirement} has no lowest version. Give it one in pyproject.toml.")
