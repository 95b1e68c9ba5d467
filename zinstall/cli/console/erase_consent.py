"""What the commands that erase disks share: their options, and the consent."""

import asyncio
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from steps.workflows import stages_of
from zinstall.cli.console.output import say, say_findings, say_json
from zinstall.cli.console.passphrases import (
    ask_source_passphrase,
    read_passphrase,
    source_passphrase_option,
)
from zinstall.cli.console.plans import plan_document, say_pictures, say_stages
from zinstall.control.runs import RunControl
from zinstall.model.disk import Disk
from zinstall.model.errors import BadInput, Refused
from zinstall.model.job import Job
from zinstall.model.journal import SOURCE_PASSPHRASE
from zinstall.model.plan import Plan
from zinstall.model.system_record import Known, SystemRecord
from zinstall.model.text import printable
from zinstall.planner.storage.disks import contents

Function = TypeVar("Function", bound=Callable[..., Any])
_ERASE = click.option(
    "--erase",
    metavar="DISK",
    help="Confirm the erase by naming the disk again, instead of typing a phrase.",
)
_OPTIONS = (
    click.option(
        "--erase-other-systems",
        is_flag=True,
        help="Erase the disk even if it holds Windows or another converted system.",
    ),
    click.option(
        "--erase-uncopied",
        is_flag=True,
        help="Erase the old disk even if it holds files that were never copied.",
    ),
    click.option(
        "--allow-failing", is_flag=True, help="Use the disk even if SMART calls it failing."
    ),
    click.option("--install-missing", is_flag=True, help="Allow installing the missing packages."),
    source_passphrase_option,
    click.option("--dry-run", is_flag=True, help="Only show the findings and commands."),
)


def erasing_options(function: Function) -> Function:
    return _ERASE(consent_options(function))


def consent_options(function: Function) -> Function:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def require_same_disk(erase: str | None, disk: str, purpose: str) -> None:
    if erase and os.path.realpath(erase) != os.path.realpath(disk):
        raise BadInput(f"--erase names {erase}, but the disk {purpose} is {disk}.")


def require_terminal(disk: str, as_json: bool) -> None:
    if as_json or not sys.stdin.isatty():
        raise BadInput(f"There is no terminal to confirm on. Add --erase {disk}.")


def known_system(
    control: RunControl, device: str, passphrase_files: Iterable[str]
) -> tuple[SystemRecord, Known]:
    """With what the old system has written since, if it lies on the disk that is to be erased."""
    look_at_old_system(control, device, passphrase_files)
    return asyncio.run(control.existing_system()), asyncio.run(control.known())


def look_at_old_system(control: RunControl, device: str, passphrase_files: Iterable[str]) -> None:
    for path in passphrase_files:
        control.add_source_passphrase(read_passphrase(path))
    while any(f.code == SOURCE_PASSPHRASE for f in asyncio.run(control.look_at_old_system(device))):
        if not ask_source_passphrase(control):
            break


def show_plan(plan: Plan, in_full: bool, as_json: bool) -> Job:
    """Raises if it cannot be carried out."""
    job = plan.require_job()
    if as_json:
        shown = plan_document(plan) if in_full else plan.model_dump(include={"findings"})
        say_json({"kind": "plan", **shown}, None)
    else:
        say_findings(plan.findings)
        say_pictures(plan)
        if in_full:
            say_stages(stage for stage in stages_of(plan) if stage.commands or stage.if_needed)
    return job


def confirm(disk: Disk) -> None:
    say(printable(f"Everything on {disk.path} will be erased: {disk.description}."))
    say(f"Present contents: {contents(disk)}")
    ask_for_phrase(f"erase {disk.path.removeprefix('/dev/')}")


def ask_for_phrase(phrase: str) -> None:
    if (
        click.prompt(f'To begin, type "{phrase}"', default="", show_default=False).split()
        != phrase.split()
    ):
        raise Refused("Not confirmed, so nothing was erased.")
