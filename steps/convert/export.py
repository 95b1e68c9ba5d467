from steps.common import luks
from steps.convert.leftovers import record_leftovers
from steps.convert.run import Conversion
from steps.convert.services import start_services
from zinstall.engine.node import Node
from zinstall.engine.state import encode
from zinstall.model.errors import Failure
from zinstall.model.paths import STATE_FOLDER
from zinstall.system import zfs


class Export(Node[Conversion]):
    name = "export"
    title = "Export the pools"

    async def perform(self, run: Conversion) -> None:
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
        if run.layout.run.restart_services:
            run.journal, complaint = await start_services(run.host, run.journal)
            if complaint:
                run.warn(complaint)


def _leave_records(run: Conversion) -> None:
    """The new system gets the log, and a journal in which nothing is left to resume."""
    journal, tree = run.journal, run.target.tree
    finished = journal.with_node(journal.node(Export.name).but(state="done")).but(
        stopped_units=(), quiet_boot_id=""
    )
    tree.write(f"{STATE_FOLDER}/{run.state.journal_path.name}", encode(finished), 0o600)
    if run.state.events_path.exists():
        tree.write(
            f"{STATE_FOLDER}/{run.state.events_path.name}",
            run.state.events_path.read_bytes(),
            0o600,
        )
