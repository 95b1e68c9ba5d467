import asyncio
import os

import click

from zinstall.cli.console.destinations import (
    named_far_side,
    reach_backup,
    ssh_options,
    with_passphrase,
)
from zinstall.cli.console.output import say, say_wrapped
from zinstall.cli.console.passphrases import passphrase_option
from zinstall.cli.console.working import with_progress
from zinstall.control.restoring import RestoreControl
from zinstall.control.runs import require_root
from zinstall.model.errors import BadInput
from zinstall.model.names import check_path
from zinstall.model.text import some_of
from zinstall.system import ssh
from zinstall.system.host import Host


@click.command()
@click.argument("source")
@click.argument("path")
@click.option("--to", metavar="PATH", help="Where it goes. By default, into the present folder.")
@click.option("--snapshot", metavar="NAME", help="From this backup or snapshot, not the latest.")
@ssh_options
@passphrase_option
def fetch(
    source: str,
    path: str,
    to: str | None,
    snapshot: str | None,
    identity: str | None,
    port: int | None,
    passphrase_file: str | None,
) -> None:
    """Copy a file or folder out of the backup on SOURCE, a disk or USER@HOST:DATASET."""
    try:
        path = check_path(path)
    except ValueError as error:
        raise BadInput(f"PATH is where the file lay on the system, and {error}.") from None
    require_root()
    host, target = Host(), os.path.abspath(to or os.path.basename(path) or "root")
    far = named_far_side(source, identity, port)
    control, place = RestoreControl(host), reach_backup(host, source, far)
    try:
        (chosen, inner), _ = with_passphrase(
            passphrase_file,
            lambda keys: with_progress(
                lambda report: control.fetch(place, keys, path, snapshot, target, report),
                "Nothing was fetched.",
            ),
        )
    finally:
        if far:
            asyncio.run(ssh.disconnect(host, far))
    say(f"{target} is {path} from {chosen}.")
    if inner:
        say_wrapped(
            f"These are datasets of their own, so fetch each by itself: {some_of(inner, 20)}."
        )
