from steps.attach.run import Attaching
from steps.common import luks
from zinstall.engine.node import Node


class Encrypt(Node[Attaching]):
    name = "encrypt"
    title = "Set up LUKS"

    async def is_present(self, run: Attaching) -> bool:
        await luks.unlock(run.host, run.layout, run.passphrase)
        return True

    async def perform(self, run: Attaching) -> None:
        if run.layout.luks and not run.journal.node("pools").attempts:
            await luks.create(run.host, run.layout, run.passphrase)
        await luks.unlock(run.host, run.layout, run.passphrase)
