"""Stylesheets and unit templates."""

from importlib.resources import files
from string import Template


def render(name: str, **values: str) -> str:
    return Template(files(__name__).joinpath(name).read_text()).substitute(values)
