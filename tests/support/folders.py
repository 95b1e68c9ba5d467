"""A source and a target folder, and the transfer engine between them."""

import os
import stat
import time
from pathlib import Path

from tests.support import trees
from zinstall.model.transfer import Volume
from zinstall.system.host import Host
from zinstall.system.runner import Runner
from zinstall.system.threads import Stop
from zinstall.transfer.passes import Copier
from zinstall.transfer.verify import verify

OUTDATED = "outdated"


class _Watched(Runner):
    def __init__(self, folders):
        super().__init__()
        self._folders = folders

    async def _execute(self, command, *rest):
        (listed,) = (word for word in command.argv if word.startswith("--files-from="))
        names = os.fsdecode(Path(listed.partition("=")[2]).read_bytes())
        self._folders.rsync_lists.append(names.split("\0")[:-1])
        self._folders.before_rsync(command.argv)
        return await super()._execute(command, *rest)


def _hooked(folders):
    class Hooked(Copier):
        async def _send(self, *arguments):
            folders.before_writing()
            is_full = await super()._send(*arguments)
            folders.after_writing()
            return is_full

    return Hooked


class Folders:
    def __init__(self, scratch):
        self.scratch, self.source, self.target = scratch, scratch / "source", scratch / "target"
        self.source.mkdir()
        self.volume = Volume(name="/", source=str(self.source), target=str(self.target))
        self.inventories, self.holder, self.workers = scratch / "inventories", None, None
        self.warnings, self.rsync_lists = [], []
        self.before_rsync = lambda argv: None
        # In each pass: once the scan has ended, and before the folders get their attributes.
        self.before_writing = self.after_writing = lambda: None

    def send_by(self, way):
        """Only updates go through rsync, so for that way each file gets an outdated copy."""
        for path in trees.of_kind(self.source, stat.S_ISREG) if way == "rsync" else ():
            copy = self.target / path.relative_to(self.source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(OUTDATED)
            os.utime(copy, ns=(0, 10**9))

    def assert_exact(self):
        assert trees.describe(self.target) == trees.describe(self.source)

    def copier(self, delete=True, **options):
        self.progress = []
        places = (Host(_Watched(self)), self.inventories, str(self.scratch / "rules"))
        options |= {"workers": self.workers, "holder": self.holder}
        return _hooked(self)(*places, self.progress.append, self.warnings.append, delete, **options)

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
