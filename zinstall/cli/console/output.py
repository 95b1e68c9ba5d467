"""Printing for people and for programs."""

import json
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from zinstall.model.progress import Progress
from zinstall.model.text import printable
from zinstall.planner.text.progress import progress_text

if TYPE_CHECKING:
    from zinstall.model.finding import Finding

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON for programs.")
_LOGGED_EVERY_SECONDS = 15


def say(text: str = "") -> None:
    click.echo(printable(text, keep_lines=True))


def say_wrapped(text: str, lead: str = "") -> None:
    """Wrapped on a terminal; one line in a pipe, where it may be searched."""
    if not sys.stdout.isatty():
        say(lead + text)
        return
    width = max(40, min(shutil.get_terminal_size().columns, 100) - 1)
    for line in text.split("\n"):
        say(
            textwrap.fill(
                line,
                width,
                initial_indent=lead,
                subsequent_indent=" " * len(lead),
                break_on_hyphens=False,
                break_long_words=False,
            )
        )
        lead = " " * len(lead)


def say_json(value: object, indent: int | None = 2) -> None:
    click.echo(json.dumps(value, indent=indent))


def say_findings(findings: Iterable["Finding"]) -> None:
    for finding in findings:
        say_wrapped(str(finding), f"{finding.level}: ")


class ProgressLine:
    """One line that rewrites itself on a terminal, and an occasional line elsewhere."""

    def __init__(self) -> None:
        self._showing = False
        self._last_logged = time.monotonic()

    def show(self, progress: Progress) -> None:
        if sys.stderr.isatty():
            width = max(shutil.get_terminal_size().columns, 20) - 1
            click.echo(f"\r{progress_text(progress)[:width]:{width}}", nl=False, err=True)
            self._showing = True
        elif time.monotonic() - self._last_logged > _LOGGED_EVERY_SECONDS:
            self._last_logged = time.monotonic()
            click.echo(progress_text(progress), err=True)

    def warn(self, text: str) -> None:
        self.clear()
        click.echo(printable(f"warning: {text}"), err=True)

    def clear(self) -> None:
        if self._showing:
            click.echo(
                "\r" + " " * (max(shutil.get_terminal_size().columns, 20) - 1) + "\r",
                nl=False,
                err=True,
            )
            self._showing = False
