from collections.abc import Iterable

from steps.attach.run import Attaching
from steps.common import luks
from steps.common.run import DiskNode
from zinstall.model.command import Command
from zinstall.model.job import AttachJob
from zinstall.model.plan import Plan


class Encrypt(DiskNode[Attaching]):
    name = "encrypt"
    title = "Set up LUKS"
    needs = ("partition",)

    def commands(self, job: AttachJob, plan: Plan) -> Iterable[Command]:
        return luks.creating_commands(job)

    async def is_present(self, run: Attaching) -> bool:
        await luks.unlock(run.host, run.job, run.passphrase)
        return True

    async def perform(self, run: Attaching) -> None:
        if run.layout.luks and not run.journal.node("pools").attempts:
            await luks.create(run.host, run.job, run.passphrase)
        await luks.unlock(run.host, run.job, run.passphrase)
