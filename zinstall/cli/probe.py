import asyncio

import click

from zinstall.cli.output import json_option, say_json
from zinstall.probe.machine import probe_machine
from zinstall.system.host import Host


@click.command()
@json_option
def probe(as_json: bool) -> None:
    """Describe this machine as JSON, for --machine and bug reports."""
    say_json(asyncio.run(probe_machine(Host())).model_dump())
