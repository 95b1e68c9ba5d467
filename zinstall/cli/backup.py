import asyncio
import os
import time
import uuid
from collections.abc import Sequence

import click

from zinstall.cli.console import erase_consent
from zinstall.cli.console.following import follow_to_the_end
from zinstall.cli.console.output import json_option, say, say_json
from zinstall.cli.console.passphrases import obtain_passphrase, passphrase_option
from zinstall.cli.resume import restart
from zinstall.control.backups import BackupControl
from zinstall.control.runs import require_root
from zinstall.engine.launch import BUSY
from zinstall.model.errors import BadInput, Damaged, Refused
from zinstall.model.event import Request
from zinstall.model.job import BackupJob
from zinstall.model.journal import RunStatus
from zinstall.model.machine import Machine
from zinstall.model.paths import tidy
from zinstall.model.text import some_of
from zinstall.planner.backup.other_data import Decisions, on_record, summaries
from zinstall.planner.backup.plan import plan_backup
from zinstall.planner.health.wording import backup_text
from zinstall.planner.storage.erasing import consents_of, guarded
from zinstall.planner.storage.identity import partitioned_disk
from zinstall.probe.other_data import probe_storage_names


@click.command()
@click.argument("disk", required=False)
@erase_consent.erasing_options
@click.option(
    "--include", multiple=True, metavar="NAME", help="Also back up this data pool or mount point."
)
@click.option(
    "--exclude", multiple=True, metavar="NAME", help="Leave this data pool or mount point out."
)
@click.option("--forget", metavar="POOL", help="Stop keeping a snapshot for this backup disk.")
@passphrase_option
@json_option
def backup(
    disk: str | None,
    erase: str | None,
    erase_other_systems: bool,
    erase_uncopied: bool,
    allow_failing: bool,
    install_missing: bool,
    source_passphrase_files: tuple[str, ...],
    dry_run: bool,
    include: tuple[str, ...],
    exclude: tuple[str, ...],
    forget: str | None,
    passphrase_file: str | None,
    as_json: bool,
) -> None:
    """Keep a bootable replica on DISK, which the first run erases. Without DISK, list them."""
    if (forget and (disk or dry_run)) or (erase and not disk):
        raise BadInput("--erase needs a DISK, and --forget goes with neither DISK nor --dry-run.")
    if (include or exclude) and not disk:
        raise BadInput("--include and --exclude need a DISK, since each keeps its own choices.")
    decisions = _decisions(include, exclude)
    require_root()
    control = BackupControl()
    if forget:
        asyncio.run(control.forget(forget))
    if not disk:
        _list(control, as_json)
        return
    erase_consent.require_same_disk(erase, disk, "for the backup")
    if control.state.any_worker_running:
        raise Refused(BUSY)
    name = os.path.realpath(disk)
    system, known = erase_consent.known_system(control.system, name, source_passphrase_files)
    machine, status = asyncio.run(control.probe()), _last_backup(control)
    if status and not dry_run and _was_being_set_up(status, machine, name):
        job = status.journal.job
        assert isinstance(job, BackupJob)
        if decisions.items() - on_record(job).items():
            raise Refused(
                "The backup that sets this disk up was begun with other choices. Finish it with "
                "`zinstall resume` first, or end it with `zinstall abort`."
            )
        restart(control, status, Request(), passphrase_file, as_json)
    run_id, replicas = str(uuid.uuid4()), control.replicas()
    plan = plan_backup(machine, system, replicas, name, run_id, install_missing, decisions)
    plan = guarded(plan, known, consents_of(allow_failing, erase_uncopied, erase_other_systems))
    job = erase_consent.show_plan(plan, dry_run, as_json)
    if dry_run:
        return
    if not erase and job.erases:
        erase_consent.require_terminal(disk, as_json)
        erase_consent.confirm(next(found for found in machine.disks if found.answers_to(name)))
    for replica in (r for r in replicas if r.name == job.layout.root_pool.name and not as_json):
        say(backup_text(replica.summary, time.time()))
    secret = obtain_passphrase(passphrase_file, is_new=False) if job.needs_passphrase else None

    async def run() -> None:
        await control.begin(plan, run_id, Request(passphrase=secret))
        await follow_to_the_end(control, as_json)

    asyncio.run(run())


def _decisions(include: Sequence[str], exclude: Sequence[str]) -> Decisions:
    included, excluded = (
        {tidy(name) if name.startswith("/") else name for name in names}
        for names in (include, exclude)
    )
    if both := sorted(included & excluded):
        raise BadInput(f"{some_of(both)} cannot be both included and excluded.")
    return {name: "include" if name in included else "exclude" for name in included | excluded}


def _last_backup(control: BackupControl) -> RunStatus | None:
    try:
        return asyncio.run(control.status())
    except Damaged as error:
        control.warn_once(str(error))
        return None


def _was_being_set_up(status: RunStatus, machine: Machine, name: str) -> bool:
    """From then on the disk is known, and a new run takes up what the last one left."""
    disk = partitioned_disk(machine.disks, status.journal.layout.disks[0])
    is_unfinished = status.resumable and status.journal.node("pools").state != "done"
    return is_unfinished and disk is not None and disk.answers_to(name)


def _list(control: BackupControl, as_json: bool) -> None:
    disks = summaries(probe_storage_names(control.host), control.replicas())
    if as_json:
        say_json({"backups": [summary.model_dump() for summary in disks]})
        return
    rows = [backup_text(summary, time.time()) for summary in disks]
    say("\n".join(rows) or "There is no backup disk. `zinstall backup DISK` makes one.")
