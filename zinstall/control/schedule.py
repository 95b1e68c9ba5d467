"""Backups that run by themselves: setting their timer, and what that then does."""

import asyncio
import contextlib
import os
import time
import uuid
from collections.abc import Callable

from pydantic import SecretStr

from steps.backup.records import REPLICAS, change_list, schedule_of, update_replica
from steps.backup.vault import Vault, is_locked_disk
from steps.boot.guards import write_files
from steps.boot.timers import BACKUP_TIMER, SCHEDULED, timer_files
from steps.common.passphrases import opens_system
from zinstall.control.backups import BackupControl
from zinstall.control.guard import refuse_downgrade, renew_own_copy
from zinstall.engine import launch
from zinstall.model.backup import Replica, Schedule
from zinstall.model.errors import Absent, BadInput, Damaged, Failure, Refused, UserError
from zinstall.model.event import Request
from zinstall.model.plan import Plan
from zinstall.model.text import Say, shortened
from zinstall.planner.backup.plan import Wishes, plan_backup
from zinstall.planner.backup.schedule import DAY, is_due, is_overdue
from zinstall.planner.health.wording import destination_text
from zinstall.planner.storage.identity import partitioned_disk
from zinstall.system import block, luks, ssh
from zinstall.system.lock import in_turn, is_locked
from zinstall.system.tree import Tree

# Setting a disk up also makes its partitions appear.
_JUST_SERVED_SECONDS = 600
_POLL_SECONDS = 5


async def set_schedule(
    control: BackupControl, schedule: Schedule, ask: Callable[[], SecretStr], say: Say
) -> None:
    """`ask` is called if a backup disk needs the passphrase."""
    host, state, layout = control.host, control.state, (await control.existing_system()).layout
    tree, vault, key = Tree(host.root), Vault(host, layout.root_pool.name), None
    await refuse_downgrade(host, "backup")
    if schedule != "off":
        if not control.replicas():
            raise Refused("There is no destination yet. Make the first backup by hand.")
        if any(map(is_locked_disk, control.replicas())):
            say(
                "A backup disk needs the passphrase each time. It is kept in the encrypted pool, "
                "where only root can read it and no backup takes it along, until the schedule is "
                "off."
            )
            if not await opens_system(host, layout, key := luks.as_typed(ask())):
                raise BadInput("That is not this system's passphrase.")
    with launch.sole_control(state):
        if key:
            await vault.write([key, *await vault.read()])
        change_list(host.path(REPLICAS), schedule=schedule)
        await vault.tidy(state, key)
    if schedule == "off":
        tree.remove(SCHEDULED)
        await host.attempt("systemctl", "stop", BACKUP_TIMER)
        return
    renew_own_copy(host, lambda _: None)  # the timer runs that one
    write_files(
        tree, {**timer_files(), SCHEDULED: "While this file is here, backups run by themselves.\n"}
    )
    await host.query("systemctl", "daemon-reload")
    await host.attempt("udevadm", "control", "--reload")
    await host.query("systemctl", "start", BACKUP_TIMER)
    os.environ.pop("SSH_AUTH_SOCK", None)  # the timer has no agent
    for far in filter(None, (replica.job.far for replica in control.replicas())):
        try:
            await ssh.connect(host, far)
            await ssh.disconnect(host, far)
        except Refused as error:
            say(f"warning: As things are, the timer cannot back up to {far.address}. {error}")


async def serve_due(control: BackupControl, say: Say, plugged_in: str | None = None) -> bool:
    """`plugged_in` is a partition of a disk. The result is whether all is as it should be."""
    state, is_well = control.state, True
    async with in_turn(state.runtime / "schedule.lock"):
        for name in [replica.name for replica in control.replicas()]:
            while state.any_worker_running or is_locked(state.runtime / "control.lock"):
                await asyncio.sleep(_POLL_SECONDS)
            replica = next((known for known in control.replicas() if known.name == name), None)
            if replica and _is_wanted(control, replica, plugged_in):
                is_well &= await _serve(control, replica, say)
    return is_well


def _is_wanted(control: BackupControl, replica: Replica, plugged_in: str | None) -> bool:
    now, last = time.time(), replica.last_backup
    if plugged_in is None:
        return is_due(schedule_of(control.state), last, now)
    guids = {part.guid for disk in replica.job.disks for part in disk.partitions}
    return plugged_in in guids and abs(now - (last or 0)) > _JUST_SERVED_SECONDS


async def _serve(control: BackupControl, replica: Replica, say: Say) -> bool:
    place = destination_text(replica.summary)
    try:
        await _back_up(control, replica)
    except Absent as error:
        say(f"{place} is away or has to wait, and is tried again later. {error}")
        return not is_overdue(schedule_of(control.state), replica.last_backup, time.time())
    except UserError as error:
        say(f"The backup to {place} failed. {error}")
        update_replica(control.state, replica.name, trouble=shortened(str(error), 2000))
        return False
    say(f"{place} is backed up.")
    return True


async def _plan(control: BackupControl, replica: Replica, run_id: str) -> Plan:
    host = control.host
    if far := replica.job.far:
        await ssh.connect(host, far)
        return await control.plan_far(await control.probe(), far, run_id, False, Wishes())
    if (disk := partitioned_disk(await block.list_disks(host), replica.job.disks[0])) is None:
        raise Absent("It is not attached.")
    if is_locked_disk(replica) and not await control.has_kept_passphrase():
        raise Refused("It needs the passphrase. Run `zinstall backup --schedule` again to give it.")
    machine, system = await control.probe(), await control.existing_system()
    return plan_backup(machine, system, control.replicas(), disk.path, run_id)


async def _back_up(control: BackupControl, replica: Replica) -> None:
    run_id = str(uuid.uuid4())
    with contextlib.suppress(Damaged):
        if (last := await control.status()) and last.resumable:
            if last.state == "waiting" and abs(time.time() - last.journal.started) < DAY:
                raise Absent("Another backup is waiting for your answer.")
            await control.abort(lambda _: None)  # it may have left a disk's pools imported
    plan = await _plan(control, replica, run_id)
    if plan.require_job().erases:
        raise Absent("Another disk has taken its name.")
    try:
        await control.begin(plan, run_id, Request())
    except Refused as error:
        raise Absent(str(error)) if str(error) == launch.BUSY else error from None
    end = [event async for event in control.follow() if event.kind == "end"][-1]
    if end.outcome == "done":
        return
    # Nobody has seen its question, so nobody's answer must be able to reach it.
    with contextlib.suppress(UserError):
        await control.abort(lambda _: None)
    if end.outcome == "interrupted":
        raise Absent("The backup was stopped.")
    if far := replica.job.far:
        await ssh.connect(control.host, far)  # one that has gone meanwhile is only away
        await ssh.disconnect(control.host, far)
    raise Failure(end.text)
