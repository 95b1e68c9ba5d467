import re
from collections.abc import Iterable

from steps.common.run import DiskNode
from steps.convert.apt_lock import hold_apt_lock
from steps.convert.run import Conversion
from steps.convert.switch.shutdown import shut_down, shutdown_commands
from steps.convert.writers import (
    apply_writers_answer,
    goes_past_writers,
    source_writers,
    writers_question,
)
from zinstall.engine.node import Waiting
from zinstall.model.command import Command, command
from zinstall.model.finding import warning
from zinstall.model.job import Job
from zinstall.model.journal import Choice, Question
from zinstall.model.plan import Plan
from zinstall.model.text import counted, some_of
from zinstall.model.units import Unit
from zinstall.planner.source.services import takes_logins, units_to_stop
from zinstall.system import processes, systemd
from zinstall.system.ways_in import carrying_units

_CONTAINER = re.compile(r"(docker|libpod|cri-containerd|crio|machine|lxc)[-.].*\.scope")
_STOP = command("systemctl", "stop", "--", "WRITING_SERVICES")
_WRITERS = (
    "Some things still write, and their files could be copied half-changed. End these programs, "
    "shut down containers and virtual machines, and unmount images. On a desktop: log out, press "
    "Ctrl+Alt+F3, log in there and run `sudo zinstall`, which goes on from here."
)
_RESCUE = Question(
    key="rescue",
    text=(
        "The live copy is done. Now run `systemctl rescue`, give root's password, and run "
        "`zinstall resume` there. Rescue mode stops everything else, the network included."
    ),
    choices=(Choice(key="services", text="Stop only the writing services instead"),),
)


class Quiesce(DiskNode[Conversion]):
    name = "quiesce"
    title = "Get ready for the last changes"
    needs = ("copy",)

    def commands(self, job: Job, plan: Plan) -> Iterable[Command]:
        if job.origin.run.quiesce == "services" and not job.origin.rescue:
            yield _STOP

    def commands_if_needed(self, job: Job, plan: Plan) -> Iterable[Command]:
        if job.origin.run.quiesce == "rescue" and not job.origin.rescue:
            yield _STOP
        if job.origin.switches:
            yield from shutdown_commands(job)

    async def is_present(self, run: Conversion) -> bool:
        journal = run.journal
        if journal.quiet_boot_id != run.host.boot_id:
            return False
        if run.origin.rescue:
            return True
        running = {unit.name for unit in await systemd.running_units(run.host)}
        left_rescue = journal.in_rescue_mode and not await systemd.is_active(
            run.host, "rescue.target"
        )
        if left_rescue or running & set(journal.stopped_units):
            return False
        await hold_apt_lock(run)
        return True

    async def perform(self, run: Conversion) -> None:
        if run.origin.switches:
            if run.request.switch and run.set_up:
                await shut_down(run, run.request.switch)
            else:
                run.note("Nothing is stopped until the switch.")
            return
        if run.origin.rescue:
            # Nothing runs on the source. After a reboot it may have, so this is done again.
            await run.update(quiet_boot_id=run.host.boot_id)
            return
        in_rescue = await systemd.is_active(run.host, "rescue.target")
        if run.origin.run.quiesce == "rescue" and not in_rescue:
            if not run.take_answer(_RESCUE.key):
                raise Waiting(_RESCUE)
            await run.change_options(quiesce="services")
        await hold_apt_lock(run)
        await _stop_services(run, in_rescue)
        await _wait_for_writers(run)


async def _stop_services(run: Conversion, in_rescue: bool) -> None:
    host, journal = run.host, run.journal
    # One that zinstall has never heard of may be carrying the user's own connection.
    tunnels = carrying_units(host, takes_logins)
    keep = (*run.origin.run.keep_running, run.request.caller_unit or "", *tunnels)
    units = [] if in_rescue else units_to_stop(await systemd.running_units(host), keep)
    earlier = journal.stopped_units if journal.quiet_boot_id == host.boot_id else ()
    # Journalled first, so that they can be started again whatever happens next.
    await run.update(
        stopped_units=tuple(sorted({*earlier, *units})),
        quiet_boot_id=host.boot_id,
        in_rescue_mode=in_rescue,
        # Once the system has run again, other programs may be the writers.
        goes_past_writers=journal.goes_past_writers and journal.quiet_boot_id == host.boot_id,
    )
    if units:
        run.note(f"Stopping {counted(len(units), 'unit')}: {', '.join(units)}.")
        before = await systemd.active_units(host)
        await systemd.stop_units(host, units)
        gone = before - await systemd.active_units(host)
        taken_along = units_to_stop([Unit(name=name) for name in gone], keep)
        await run.update(stopped_units=tuple(sorted({*run.journal.stopped_units, *taken_along})))
    if stubborn := {unit.name for unit in await systemd.running_units(host)} & set(
        run.journal.stopped_units
    ):
        await run.update(stopped_units=tuple(sorted(set(run.journal.stopped_units) - stubborn)))
        run.note(f"These would not stop: {some_of(sorted(stubborn))}.")


async def _wait_for_writers(run: Conversion) -> None:
    host = run.host
    await apply_writers_answer(run)
    # These write at any moment, also with nothing open just now.
    found = [f"{user} is logged in to a desktop" for user in await systemd.desktop_users(host)]
    found += [
        f"the container or virtual machine {unit} is running"
        for unit in processes.control_groups(host)
        if _CONTAINER.fullmatch(unit)
    ]
    found += map(str, await source_writers(run))
    if found and not goes_past_writers(run):
        raise Waiting(writers_question(_WRITERS, found))
    advice = "You agreed that what they write from now on stays on the old disk."
    running = warning("writers", f"Still running: {some_of(found, 10)}.", advice)
    await run.remember([running] if found else [], replacing=("writers", "not-stopped"))
