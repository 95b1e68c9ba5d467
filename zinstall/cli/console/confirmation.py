"""Asking for a typed word before a grave step."""

import sys

import click

from zinstall.model.errors import BadInput, Refused


def can_ask(as_json: bool) -> bool:
    return sys.stdin.isatty() and not as_json


def confirm(phrase: str, yes: bool, as_json: bool) -> None:
    if yes:
        return
    if not can_ask(as_json):
        raise BadInput("There is no terminal to confirm on. Add --yes.")
    typed = click.prompt(f'To go ahead, type "{phrase}"', default="", show_default=False)
    if typed.split() != phrase.split():
        raise Refused("Not confirmed, so nothing was changed.")
