"""The machine that a report is about: this one, or a recorded one."""

import asyncio

import click

from zinstall.cli.documents import load_machine
from zinstall.model.machine import Machine
from zinstall.probe.machine import probe_machine
from zinstall.system.host import Host

machine_option = click.option(
    "--machine", "machine_file", metavar="FILE", help="Use a machine recorded by `zinstall probe`."
)


def chosen_machine(machine_file: str | None) -> Machine:
    return load_machine(machine_file) if machine_file else asyncio.run(probe_machine(Host()))
