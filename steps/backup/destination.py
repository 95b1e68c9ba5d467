from collections.abc import Iterable

from steps.backup.records import known_replicas, record_replica
from steps.backup.run import BackingUp, EveryTime
from zinstall.model import zfs_commands
from zinstall.model.backup import TAG, Replica
from zinstall.model.command import Command
from zinstall.model.errors import Refused
from zinstall.model.job import BackupJob
from zinstall.model.plan import Plan
from zinstall.planner.backup.far_plan import access_findings
from zinstall.planner.backup.properties import INERT
from zinstall.probe.far import probe_far
from zinstall.system import zfs


class Destination(EveryTime):
    name = "destination"
    title = "Check the other machine"
    needs = ()

    def applies(self, job: BackupJob) -> bool:
        return bool(job.far)

    def commands_if_needed(self, job: BackupJob, plan: Plan) -> Iterable[Command]:
        return (_creating(job, top) for top in job.tops.values())

    async def perform(self, run: BackingUp) -> None:
        job = run.job
        assert job.far
        if stops := [*access_findings(job, await probe_far(run.there, job.far))]:
            raise Refused("\n".join(map(str, stops)))
        # First, so that the tag is never there without being known here.
        if all(known.name != job.name for known in known_replicas(run.state)):
            record_replica(run.state, job.name, Replica(job=job, pool_guids=run.journal.pool_guids))
        for top in job.tops.values():
            if not await zfs.exists(run.there, top):
                await run.execute_there(_creating(job, top))


def _creating(job: BackupJob, top: str) -> Command:
    return zfs_commands.create(top, INERT | {TAG: job.tag})
