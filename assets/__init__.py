"""Stylesheets, templates of units and scripts, and machines recorded in the lab."""

import re
from importlib.resources import files


def render(name: str, **values: str) -> str:
    template = files(__name__).joinpath(name).read_text()
    return re.sub(r"\{\{(\w+)\}\}", lambda field: values[field[1]], template)


def machines() -> dict[str, str]:
    """The paths of the recorded machines, by name."""
    found = sorted(files(__name__).joinpath("machines").iterdir(), key=str)
    return {entry.name.removesuffix(".json"): str(entry) for entry in found}
