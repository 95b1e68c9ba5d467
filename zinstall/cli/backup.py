import asyncio
import os
import sys
import time
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, get_args

import click
from pydantic import SecretStr

from steps.backup.records import schedule_of
from zinstall.cli.console import erase_consent
from zinstall.cli.console.confirmation import confirm
from zinstall.cli.console.destinations import connect, named_far_side, ssh_options
from zinstall.cli.console.following import follow_to_the_end
from zinstall.cli.console.output import json_option, say, say_json
from zinstall.cli.console.passphrases import obtain_passphrase, passphrase_option
from zinstall.cli.resume import must_obtain, restart
from zinstall.control.backups import BackupControl
from zinstall.control.runs import require_root
from zinstall.control.schedule import serve_due, set_schedule
from zinstall.engine.launch import BUSY
from zinstall.model.backup import Schedule
from zinstall.model.errors import BadInput, Damaged, Refused
from zinstall.model.event import Request
from zinstall.model.far import FarSide
from zinstall.model.job import MOST_PERIODS, BackupJob, History
from zinstall.model.journal import RunStatus
from zinstall.model.machine import Machine
from zinstall.model.paths import tidy
from zinstall.model.plan import Plan
from zinstall.model.sizes import KIB, parse_size
from zinstall.model.text import some_of
from zinstall.planner.backup.far_plan import replica_at
from zinstall.planner.backup.other_data import Decisions, on_record, summaries
from zinstall.planner.backup.plan import Wishes, plan_backup
from zinstall.planner.health.wording import backup_text
from zinstall.planner.storage.erasing import consents_of, guarded
from zinstall.planner.storage.identity import partitioned_disk
from zinstall.probe.other_data import probe_storage_names
from zinstall.system import ssh


def _keep_option(unit: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    usual = History.model_fields[unit].default
    return click.option(
        f"--keep-{unit}",
        type=click.IntRange(0, MOST_PERIODS),
        metavar="N",
        help=f"Keep the last backup of each of N {unit}. At first that is {usual}.",
    )


@click.command()
@click.argument("destination", required=False)
@erase_consent.erasing_options
@click.option(
    "--include", multiple=True, metavar="NAME", help="Also back up this data pool or mount point."
)
@click.option(
    "--exclude", multiple=True, metavar="NAME", help="Leave this data pool or mount point out."
)
@ssh_options
@click.option("--yes", is_flag=True, help="Begin a first backup over SSH without being asked.")
@click.option(
    "--allow-unencrypted",
    is_flag=True,
    help="Over SSH, send what LUKS covers here although it is stored unencrypted there.",
)
@click.option(
    "--bwlimit", metavar="SIZE", help="Send at most this much a second, such as 2M, or 0."
)
@_keep_option("days")
@_keep_option("weeks")
@_keep_option("months")
@click.option(
    "--schedule", type=click.Choice(get_args(Schedule)), help="Have the backups run by themselves."
)
@click.option("--due", is_flag=True, help="Make the backups that the schedule calls for now.")
@click.option("--plugged-in", hidden=True)
@click.option("--forget", metavar="NAME", help="Drop this pool or address from the destinations.")
@passphrase_option
@json_option
def backup(
    destination: str | None,
    include: tuple[str, ...],
    exclude: tuple[str, ...],
    identity: str | None,
    port: int | None,
    yes: bool,
    allow_unencrypted: bool,
    bwlimit: str | None,
    schedule: Schedule | None,
    due: bool,
    plugged_in: str | None,
    forget: str | None,
    **options: Any,
) -> None:
    """Back up to DESTINATION: a disk, which the first run erases, or USER@HOST:DATASET.

    Without DESTINATION, list them. Each keeps the choices that you make for it.
    """
    erase, dry_run, as_json = options["erase"], options["dry_run"], options["as_json"]
    if (forget and (destination or dry_run)) or (erase and not destination):
        raise BadInput("--erase needs a DISK, and --forget goes with neither DISK nor --dry-run.")
    kept = {unit: options.pop(f"keep_{unit}") for unit in History.model_fields}
    history = {unit: count for unit, count in kept.items() if count is not None}
    wishes = Wishes(
        decisions=_decisions(include, exclude),
        history=history,
        rate=_rate(bwlimit),
        may_be_clear=allow_unencrypted,
    )
    if wishes != Wishes() and not destination:
        raise BadInput(
            "--include, --exclude, --allow-unencrypted, --bwlimit and --keep-* need a DISK or an "
            "address, since each keeps its own choices."
        )
    if (schedule or due) and (destination or dry_run or forget or (schedule and due)):
        raise BadInput("--schedule and --due are for all destinations, and each stands alone.")
    require_root()
    control, far = BackupControl(), named_far_side(destination, identity, port)
    if destination and control.state.any_worker_running:
        raise Refused(BUSY)
    if due or plugged_in:
        sys.exit(0 if asyncio.run(serve_due(control, say, plugged_in)) else 1)
    if far:
        if erase:
            raise BadInput("A backup over SSH erases nothing, so it takes no --erase.")
        _over_ssh(control, far, wishes, yes, options["install_missing"], dry_run, as_json)
    elif destination:
        _onto_disk(control, destination, wishes, **options)
    else:
        if forget:
            asyncio.run(control.forget(forget))
        if schedule:
            ask = partial(obtain_passphrase, options["passphrase_file"], is_new=False)
            asyncio.run(set_schedule(control, schedule, ask, partial(click.echo, err=True)))
        _list(control, as_json)


def _over_ssh(
    control: BackupControl,
    far: FarSide,
    wishes: Wishes,
    yes: bool,
    install: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    asyncio.run(control.existing_system())
    connect(control.host, far)
    run_id, machine = str(uuid.uuid4()), asyncio.run(control.probe())
    try:
        plan = asyncio.run(control.plan_far(machine, far, run_id, install, wishes))
        erase_consent.show_plan(plan, dry_run, as_json)
        if not dry_run:
            confirm("send", yes or bool(replica_at(far, control.replicas())), as_json)
            _run(control, plan, run_id, None, as_json)
    finally:
        if not control.state.worker_running:
            asyncio.run(ssh.disconnect(control.host, far))


def _onto_disk(
    control: BackupControl,
    disk: str,
    wishes: Wishes,
    erase: str | None,
    erase_other_systems: bool,
    erase_uncopied: bool,
    allow_failing: bool,
    install_missing: bool,
    source_passphrase_files: tuple[str, ...],
    dry_run: bool,
    passphrase_file: str | None,
    as_json: bool,
) -> None:
    erase_consent.require_same_disk(erase, disk, "for the backup")
    name = os.path.realpath(disk)
    system, known = erase_consent.known_system(control.system, name, source_passphrase_files)
    machine, status = asyncio.run(control.probe()), _last_backup(control)
    if status and not dry_run and _was_being_set_up(status, machine, name):
        job = status.journal.job
        assert isinstance(job, BackupJob)
        if wishes.decisions.items() - on_record(job).items():
            raise Refused(
                "The backup that sets this disk up was begun with other choices. Finish it with "
                "`zinstall resume` first, or end it with `zinstall abort`."
            )
        restart(control, status, Request(), passphrase_file, as_json)
    run_id, replicas = str(uuid.uuid4()), control.replicas()
    plan = plan_backup(machine, system, replicas, name, run_id, install_missing, wishes)
    plan = guarded(plan, known, consents_of(allow_failing, erase_uncopied, erase_other_systems))
    job = erase_consent.show_plan(plan, dry_run, as_json)
    if dry_run:
        return
    if not erase and job.erases:
        erase_consent.require_terminal(disk, as_json)
        erase_consent.confirm(next(found for found in machine.disks if found.answers_to(name)))
    for replica in (r for r in replicas if r.name == job.layout.root_pool.name and not as_json):
        say(backup_text(replica.summary, time.time()))
    asks = must_obtain(control, job, not job.erases, passphrase_file)
    _run(
        control, plan, run_id, obtain_passphrase(passphrase_file, False) if asks else None, as_json
    )


def _run(
    control: BackupControl, plan: Plan, run_id: str, secret: SecretStr | None, as_json: bool
) -> None:
    async def run() -> None:
        await control.begin(plan, run_id, Request(passphrase=secret))
        await follow_to_the_end(control, as_json)

    asyncio.run(run())


def _rate(limit: str | None) -> int | None:
    if limit in (None, "0"):
        return None if limit is None else 0
    try:
        return max(parse_size(limit), KIB)
    except ValueError:
        raise BadInput(
            "--bwlimit takes bytes a second, such as 500K or 2M, or 0 for none."
        ) from None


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
    found = (partitioned_disk(machine.disks, disk) for disk in status.journal.job.disks)
    is_unfinished = status.resumable and not status.journal.has_done("pools")
    return is_unfinished and any(disk and disk.answers_to(name) for disk in found)


def _list(control: BackupControl, as_json: bool) -> None:
    disks = summaries(probe_storage_names(control.host), control.replicas())
    schedule = schedule_of(control.state)
    if as_json:
        say_json({"backups": [summary.model_dump() for summary in disks], "schedule": schedule})
        return
    rows = [backup_text(summary, time.time()) for summary in disks]
    rows += [f"They run {schedule}, and when a disk is plugged in."] * (schedule != "off")
    say("\n".join(rows) or "There is no backup disk. `zinstall backup DISK` makes one.")
