"""Stylesheets, templates of units and scripts, and machines recorded in the lab."""

import re
from importlib.resources import files


def render(name: str, **values: str) -> str:
    return fill(files(__name__).joinpath(name).read_text(), **values)


def fill(template: str, /, **values: object) -> str:
    return re.sub(r"\{\{(\w+)\}\}", lambda field: str(values[field[1]]), template)


def machines() -> dict[str, str]:
    """The paths of the recorded machines, by name."""
    found = sorted(files(__name__).joinpath("machines").iterdir(), key=str)
    return {entry.name.removesuffix(".json"): str(entry) for entry in found}
