"""Stylesheets, and templates of units and scripts."""

import re
from importlib.resources import files


def render(name: str, **values: str) -> str:
    template = files(__name__).joinpath(name).read_text()
    return re.sub(r"\{\{(\w+)\}\}", lambda field: values[field[1]], template)
