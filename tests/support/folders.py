"""A source and a target folder, and the transfer engine between them."""

import time

from zinstall.model.transfer import Volume
from zinstall.system.host import Host
from zinstall.system.runner import Runner
from zinstall.system.threads import Stop
from zinstall.transfer.passes import Copier
from zinstall.transfer.verify import verify


class _Watched(Runner):
    def __init__(self, folders):
        super().__init__()
        self._folders = folders

    async def _execute(self, command, *rest):
        self._folders.before_rsync(command.argv)
        result = await super()._execute(command, *rest)
        self._folders.after_rsync()
        return result


class Folders:
    def __init__(self, scratch):
        self.scratch, self.source, self.target = scratch, scratch / "source", scratch / "target"
        self.source.mkdir()
        self.volume = Volume(name="/", source=str(self.source), target=str(self.target))
        self.inventories, self.holder, self.workers = scratch / "inventories", None, None
        self.warnings = []
        self.before_rsync = lambda argv: None
        self.after_rsync = lambda: None

    def copier(self, delete=True, **options):
        self.progress = []
        places = (Host(_Watched(self)), self.inventories, str(self.scratch / "rules"))
        options |= {"workers": self.workers, "holder": self.holder}
        return Copier(*places, self.progress.append, self.warnings.append, delete, **options)

    async def copy(self, delete=True, **options):
        return await self.copier(delete, **options).copy([self.volume])

    def differences(self, content=True):
        return {d.path: d.what for d in self._verify(content, None).differences}

    def verdict(self, content=True, **options):
        """As a conversion gets it."""
        return self._verify(content, self.inventories, holder=self.holder, **options)

    def _verify(self, content, inventories, **options):
        options["workers"] = self.workers
        return verify(
            [self.volume],
            content,
            inventories,
            lambda _: None,
            self.warnings.append,
            Stop(),
            **options,
        )


def tick():
    time.sleep(0.015)  # ctime moves in steps of the kernel's clock tick
