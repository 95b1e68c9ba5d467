from collections.abc import Iterable

from steps.common import luks
from steps.common.run import DiskNode
from steps.common.system_record import described_by, write_record
from steps.convert.leftovers import record_leftovers
from steps.convert.run import Conversion
from steps.convert.services import LEAVE_RESCUE_MODE, start_services
from steps.convert.switch.arming import arm
from steps.convert.switch.set_up import give_up_set_up
from zinstall.engine.formats import encode
from zinstall.model.command import Command, command
from zinstall.model.errors import Failure
from zinstall.model.job import Job
from zinstall.model.paths import STATE_FOLDER
from zinstall.model.plan import Plan
from zinstall.planner import commands
from zinstall.system import zfs


class Export(DiskNode[Conversion]):
    name = "export"
    title = "Export the pools"
    needs = ("snapshot",)

    def commands(self, job: Job, plan: Plan) -> Iterable[Command]:
        yield from map(commands.export, reversed(job.layout.pools))
        if job.origin.run.restart_services and not job.origin.rescue:
            yield command("systemctl", "start", "--", "STOPPED_SERVICES")

    def commands_if_needed(self, job: Job, plan: Plan) -> Iterable[Command]:
        if job.origin.run.restart_services and not job.origin.rescue:
            yield LEAVE_RESCUE_MODE

    async def perform(self, run: Conversion) -> None:
        if run.is_frozen:
            give_up_set_up(run)  # if this boot fails, the next attempt makes another
        else:
            await record_leftovers(run)
        _leave_records(run)
        await run.target.release()
        if left := [
            p.name
            for p in await zfs.imported_pools(run.host)
            if p.guid in run.journal.pool_guids.values()
        ]:
            raise Failure(f"{' and '.join(left)} is still imported.")
        for disk in run.layout.disks:
            if luks.is_open(run.host, run.layout, disk):
                raise Failure(f"The LUKS volume {disk.luks_name} is still open.")
        if run.request.switch:
            assert run.is_frozen
            await arm(run, run.request.switch)
        elif run.origin.run.restart_services:
            run.journal, complaint = await start_services(run.host, run.journal)
            if complaint:
                run.warn(complaint)


def _leave_records(run: Conversion) -> None:
    """The new system gets its record, the log, and a journal in which nothing is left to resume."""
    journal, tree = run.journal, run.target.tree
    finished = journal.with_node(journal.node(Export.name).but(state="done")).but(
        stopped_units=(), quiet_boot_id="", is_switched=run.is_frozen
    )
    tree.write(f"{STATE_FOLDER}/{run.state.journal_path.name}", encode(finished), 0o600)
    write_record(tree, described_by(finished))
    if run.state.events_path.exists():
        tree.write(
            f"{STATE_FOLDER}/{run.state.events_path.name}",
            run.state.events_path.read_bytes(),
            0o600,
        )
