"""The machine that a report is about: this one, or a recorded one."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import click
from pydantic import ValidationError

from zinstall.cli.console.passphrases import source_passphrase_option, unlocking
from zinstall.control.documents import describe_error, load_machine
from zinstall.control.runs import RunControl
from zinstall.model.answers import Source
from zinstall.model.errors import BadInput
from zinstall.model.machine import Machine

Handler = TypeVar("Handler", bound=Callable[..., Any])

machine_option = click.option(
    "--machine", "machine_file", metavar="FILE", help="Use a machine recorded by `zinstall probe`."
)
_root_option = click.option(
    "--root", default="/", metavar="DEVICE", help="From a rescue shell: the system to look at."
)
_subvolume_option = click.option(
    "--subvolume", default="", metavar="NAME", help="With --root: its btrfs subvolume."
)


def source_options(handler: Handler) -> Handler:
    return _root_option(_subvolume_option(source_passphrase_option(handler)))


def named_source(root: str, subvolume: str) -> Source:
    try:
        return Source(root=root, subvolume=subvolume)
    except ValidationError as error:
        raise BadInput(f"--{describe_error(error.errors()[0])}.") from None


def chosen_machine(control: RunControl, source: Source, machine_file: str | None = None) -> Machine:
    if machine_file:
        return load_machine(machine_file)
    return unlocking(control, partial(control.probe, source))
