import asyncio
import os
import uuid
from typing import get_args

import click

from zinstall.cli.console import erase_consent
from zinstall.cli.console.destinations import (
    named_far_side,
    reach_backup,
    ssh_options,
    with_passphrase,
)
from zinstall.cli.console.following import follow_to_the_end
from zinstall.cli.console.output import json_option, say, say_json
from zinstall.cli.console.passphrases import obtain_passphrase, passphrase_option
from zinstall.control.restoring import RestoreControl
from zinstall.control.runs import RunControl, new_journal, require_root
from zinstall.model.answers import Topology
from zinstall.model.errors import BadInput
from zinstall.model.event import Request
from zinstall.model.job import BackupSource
from zinstall.planner.backup.replication import moment_of
from zinstall.planner.backup.restore import Order, backup_time, plan_restore
from zinstall.planner.storage.erasing import consents_of, guarded

_LISTS = ("--to", "--erase")


class _WithLists(click.Command):
    """click gives an option one value, and these take all up to the next option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelt, option = list[str](), ""
        for word in args:
            if word.startswith("-"):
                option = word
            elif option in _LISTS and spelt[-1] != option:
                spelt.append(option)
            spelt.append(word)
        return super().parse_args(ctx, spelt)


@click.command(cls=_WithLists)
@click.argument("source")
@click.option("--to", multiple=True, metavar="DISK...", help="The new disks, which are erased.")
@click.option(
    "--erase",
    multiple=True,
    metavar="DISK...",
    help="Confirm the erase by naming the disks again, instead of typing a phrase.",
)
@click.option(
    "--topology",
    type=click.Choice(get_args(Topology)),
    help="How several disks make the pool. By default, a mirror.",
)
@click.option("--snapshot", metavar="NAME", help="Restore this backup, not the latest.")
@click.option("--boots-here", is_flag=True, help="Put it first in this machine's firmware.")
@ssh_options
@erase_consent.consent_options
@passphrase_option
@json_option
def restore(
    source: str,
    to: tuple[str, ...],
    erase: tuple[str, ...],
    topology: Topology | None,
    snapshot: str | None,
    boots_here: bool,
    identity: str | None,
    port: int | None,
    erase_other_systems: bool,
    erase_uncopied: bool,
    allow_failing: bool,
    install_missing: bool,
    source_passphrase_files: tuple[str, ...],
    dry_run: bool,
    passphrase_file: str | None,
    as_json: bool,
) -> None:
    """Build a system on new disks from SOURCE, a backup disk or USER@HOST:DATASET.

    The backup is only read. Without --to, list the backups there.
    """
    names = [os.path.realpath(disk) for disk in to]
    if erase and {*map(os.path.realpath, erase)} != {*names}:
        raise BadInput("--erase has to name the same disks as --to.")
    if to and not erase and not dry_run:
        erase_consent.require_terminal(" ".join(to), as_json)
    require_root()
    control, run_id = RunControl(), str(uuid.uuid4())
    far = named_far_side(source, identity, port)
    if to:
        asyncio.run(control.refuse_second_run())
    place, looking = reach_backup(control.host, source, far), RestoreControl(control.host)
    if not to:
        _list(looking, place, passphrase_file, as_json)
        return
    offer, secret = with_passphrase(passphrase_file, lambda k: asyncio.run(looking.offer(place, k)))
    for name in names:
        erase_consent.look_at_old_system(control, name, source_passphrase_files)
    order = Order(names, offer.catalog.chosen(snapshot), topology, boots_here, install_missing)
    plan = plan_restore(asyncio.run(control.probe()), offer, order, run_id)
    consents = consents_of(allow_failing, erase_uncopied, erase_other_systems)
    plan = guarded(plan, asyncio.run(control.known()), consents)
    job = erase_consent.show_plan(plan, dry_run, as_json)
    if dry_run:
        return
    for disk in plan.erased if not erase else ():
        erase_consent.confirm(disk)
    is_new = new_journal(plan, run_id).passphrase_is_new
    if job.needs_passphrase and (is_new or not secret):
        secret = obtain_passphrase(passphrase_file, is_new)

    async def run() -> None:
        await control.begin(plan, run_id, Request(passphrase=secret))
        await follow_to_the_end(control, as_json)

    asyncio.run(run())


def _list(looking: RestoreControl, place: BackupSource, file: str | None, as_json: bool) -> None:
    catalog, _ = with_passphrase(file, lambda keys: asyncio.run(looking.catalog(place, keys)))
    if as_json:
        say_json({"backups": [{"name": name, "time": moment_of(name)} for name in catalog.backups]})
    else:
        say("\n".join(f"{backup_time(name)}  {name}" for name in catalog.backups))
