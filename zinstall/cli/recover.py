"""`zinstall recover` and its commands."""

import asyncio
import sys

import click

from zinstall.cli.console.confirmation import confirm
from zinstall.cli.console.output import json_option, say, say_findings, say_json, say_wrapped
from zinstall.cli.console.recovery_dialogue import (
    finish,
    mount_asking,
    passphrase_files_option,
    perform,
    recovery_control_with,
    unlocking,
)
from zinstall.control.recovery import RecoveryControl
from zinstall.model.errors import Refused
from zinstall.model.recovery import Fault, MountOptions
from zinstall.planner.recovery import wording
from zinstall.planner.recovery.opening import boot_pool_of
from zinstall.planner.recovery.states import pool_findings

_yes_option = click.option("--yes", is_flag=True, help="Go ahead without asking.")


@click.group()
def recover() -> None:
    """Open, repair and close a pool from another machine or a rescue shell."""


@recover.command("list")
@passphrase_files_option
@json_option
def list_pools(passphrase_files: tuple[str, ...], as_json: bool) -> None:
    """Show the pools that can be imported, what their state means, and what is safe next."""
    recovery_control = recovery_control_with(passphrase_files)
    scan, journal = asyncio.run(recovery_control.scan()), recovery_control.journal()
    if as_json:
        pools = [
            {
                **pool.model_dump(),
                "boot_pool": (beside := boot_pool_of(scan, pool)) and beside.guid,
                "findings": [finding.model_dump() for finding in pool_findings(pool)],
            }
            for pool in scan.pools
        ]
        say_json({**scan.model_dump(), "pools": pools, "open": journal and journal.opening.at})
        return
    for pool in scan.pools:
        say(f"{pool.name}  {pool.state}  GUID {pool.guid}{'  (a boot pool)' * pool.is_for_boot}")
        for line in (*wording.pool_lines(pool), *map(str, pool_findings(pool))):
            say_wrapped(line, "  ")
    if not scan.pools:
        say("No pool can be imported. Those that this machine is using are not listed.")
    if scan.locked:
        say_wrapped(f"{', '.join(scan.locked)}. Add --passphrase-file to look inside.", "locked: ")
    for problem in scan.problems:
        say_wrapped(problem, "problem: ")
    if journal:
        say_wrapped(f"{wording.opened_text(journal)} {wording.release_advice(journal)}")
    elif scan.pools:
        say("`zinstall recover mount POOL --at /mnt/recovered` opens one, and changes nothing.")


@recover.command()
@click.argument("pool")
@click.option("--at", required=True, metavar="DIR", help="An empty or new folder.")
@click.option("--write", is_flag=True, help="Allow changes. Without it, the disk stays as it is.")
@click.option("--force", is_flag=True, help="With --write: even if it was last used elsewhere.")
@click.option("--root", default="", metavar="DATASET", help="The root, if there are several.")
@click.option("--boot-pool", default="", metavar="POOL", help="Its boot pool, if not found.")
@click.option("--key-file", "key_files", multiple=True, metavar="FILE", help="A ZFS key to try.")
@click.option("--rewind", is_flag=True, help="If it is damaged, open it at an earlier state.")
@click.option("--accept-loss", is_flag=True, help="With --rewind and --write: do so for good.")
@click.option("--discard-log", is_flag=True, help="With --write: give up a missing log device.")
@click.option("--accept-damage", is_flag=True, help="With --write: even if degraded or damaged.")
@passphrase_files_option
@json_option
def mount(passphrase_files: tuple[str, ...], as_json: bool, **chosen: object) -> None:
    """Mount POOL, given by name or GUID, with its boot pool and EFI partition."""
    recovery_control = recovery_control_with(passphrase_files)
    end = mount_asking(recovery_control, MountOptions.model_validate(chosen), as_json)
    finish(recovery_control, end, as_json, with_mounts=True)


@recover.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1)
def shell(command: tuple[str, ...]) -> None:
    """Open a shell inside the mounted system, or run COMMAND there."""
    sys.exit(asyncio.run(RecoveryControl().shell(command)))


@recover.command()
@click.option("--check", is_flag=True, help="Only show what is wrong. Works read-only too.")
@click.option(
    "--boots-here/--boots-elsewhere",
    default=None,
    help="Whether the disk will start this machine, whose firmware then gets an entry for it.",
)
@_yes_option
@json_option
def repair(check: bool, boots_here: bool | None, yes: bool, as_json: bool) -> None:
    """Audit the boot of the mounted system; then take a snapshot, and mend what is wrong."""
    recovery_control, may_ask = (
        RecoveryControl(),
        sys.stdin.isatty() and not (as_json or yes or check),
    )
    if boots_here is None:
        question = "Will this disk start this very machine? If not, its firmware is left alone"
        boots_here = may_ask and click.confirm(question)
    faults = asyncio.run(recovery_control.audit(boots_here))
    _say_faults(faults, as_json)
    if check or not any(fault.repairable for fault in faults):
        sys.exit(1 if faults else 0)
    if (journal := recovery_control.journal()) and not journal.opening.options.write:
        raise Refused("To repair that, release the pool and mount it with --write.")
    confirm("repair", yes, as_json)
    end = perform(
        recovery_control,
        as_json,
        lambda say: recovery_control.repair(faults, bool(boots_here), say),
    )
    finish(recovery_control, end, as_json, "The boot is repaired, and passes the audit.")


def _say_faults(faults: list[Fault], as_json: bool) -> None:
    if as_json:
        say_json({"kind": "audit", "faults": [fault.model_dump() for fault in faults]}, None)
        return
    for fault in faults:
        say_wrapped(fault.message, f"{fault.part}: ")
        say_wrapped(fault.remedy, "  repair: " if fault.repairable else "  by hand: ")
    if not faults:
        say("The audit finds nothing wrong with the boot.")


@recover.command()
@json_option
def snapshots(as_json: bool) -> None:
    """List the snapshots of the mounted system, oldest first."""
    found = asyncio.run(RecoveryControl().snapshots())
    if as_json:
        say_json([snapshot.model_dump() for snapshot in found])
    else:
        say("\n".join(map(wording.snapshot_text, found)) or "It has no snapshots.")


@recover.command()
@click.argument("snapshot")
@click.option("--at", required=True, metavar="DIR", help="Another empty or new folder.")
@json_option
def browse(snapshot: str, at: str, as_json: bool) -> None:
    """Mount SNAPSHOT read-only beside the system, to fetch files from it."""
    recovery_control = RecoveryControl()
    end = perform(
        recovery_control, as_json, lambda listener: recovery_control.browse(snapshot, at, listener)
    )
    finish(recovery_control, end, as_json, f"The snapshot is under {at}.")


@recover.command()
@click.argument("snapshot")
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@click.option(
    "--destroy-later", is_flag=True, help="Destroy the present state and all later snapshots."
)
@_yes_option
@passphrase_files_option
@json_option
def rollback(
    snapshot: str,
    dry_run: bool,
    destroy_later: bool,
    yes: bool,
    passphrase_files: tuple[str, ...],
    as_json: bool,
) -> None:
    """Take the root and /boot back to SNAPSHOT, and keep the state that they leave."""
    recovery_control = recovery_control_with(passphrase_files)
    losses = asyncio.run(recovery_control.losses(snapshot, destroy_later))
    if as_json:
        say_json({"kind": "losses", **losses.model_dump()}, None)
    else:
        say("\n".join(wording.loss_lines(losses)))
    if not dry_run:
        confirm("roll back", yes, as_json)
        end = perform(
            recovery_control, as_json, lambda listener: recovery_control.roll_back(losses, listener)
        )
        if end.question and (journal := recovery_control.journal()):
            click.echo("The rollback is done, but mounting the system needs its key.", err=True)
            end = mount_asking(recovery_control, journal.opening.options, as_json)
        finish(
            recovery_control, end, as_json, f"The system is as it was at @{losses.snapshot.name}."
        )


@recover.command()
@click.option("--forget", is_flag=True, help="Only drop the record, for a disk that has gone.")
@passphrase_files_option
@json_option
def release(forget: bool, passphrase_files: tuple[str, ...], as_json: bool) -> None:
    """Unmount, export and lock everything that `mount` opened, also after a crash."""
    recovery_control = recovery_control_with(passphrase_files)
    if forget:
        recovery_control.forget()
        say("The record is dropped. Nothing was unmounted or exported.")
        return
    before, end = (
        recovery_control.journal(),
        unlocking(recovery_control, as_json, recovery_control.release),
    )
    if before and not as_json:
        say_findings(finding for finding in before.findings if finding.code == "half-way")
    finish(
        recovery_control, end, as_json, "Released. The disk can go." if end else "Nothing is open."
    )
