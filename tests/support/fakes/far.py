"""Another machine with ZFS, and the ssh that leads there."""

import shlex
from types import SimpleNamespace

from tests.support.fakes.programs import Pool
from tests.support.fakes.replication import Replicating, Stored
from zinstall.model.command import command
from zinstall.model.far import PERMISSIONS
from zinstall.system.runner import Result

DATASET = "vault/my backups"
ADDRESS = f"keeper@nas.invalid:{DATASET}"
AWAY = "ssh: connect to host nas.invalid port 22: No route to host"
_LOST = Result(255, err="Control socket connect: No such file or directory")


class Far(Replicating):
    def __init__(self, near):
        pool = Pool("77", None, dict.fromkeys(("vault", "vault/photos", DATASET)))
        folder = near.computer.folder / "far"
        super().__init__(SimpleNamespace(pools={"vault": pool}, folder=folder))
        self._near, near.far, self.sizes = near, self, near.sizes
        self.commands, self.allowed, self.is_connected = [], PERMISSIONS, False
        self.complaint = ""
        """What ssh says in place of connecting."""
        self.cuts_at = None
        """The dataset in whose next stream the connection breaks."""

    def add_backups_of_another(self, **properties):
        self.stored[f"{DATASET}/rpool"] = Stored(properties, [("theirs", 900, 1)])

    def _is_short_of_room(self, name):
        return True

    def serve(self, words, stdin):
        if "-oControlMaster=yes" in words:
            self.is_connected = not self.complaint
            return Result(255 if self.complaint else 0, err=self.complaint)
        if not self.is_connected:
            return _LOST
        if "-O" in words:
            self.is_connected = "exit" not in words
            return None
        self.commands.append(argv := tuple(shlex.split(words[-1].partition("; ")[2])))
        return self.run(command(*argv), stdin)

    def _breaks(self, target):
        if target == self.cuts_at:
            self.cuts_at, self.is_connected, self.complaint = None, False, AWAY
        return not self.is_connected

    def take_from_syncoid(self, sender, words):
        target = words[-1].partition(":")[2]
        if self._breaks(target):
            return Result(2, err="CRITICAL ERROR: Broken pipe")
        self.commands.append(("zfs", "receive", target))
        return self._sync_from(sender, words, target)

    def zfs_receive(self, *words):
        if self._breaks(words[-1]):
            self.stored[words[-1]].token = self._stdin.decode() if "s" in words[0] else "-"
            return _LOST
        return self._receive_from(self._near, words)

    def id(self):
        return "uid=1000(keeper) gid=1000(keeper) groups=1000(keeper)\n"

    def zfs_allow(self, dataset):
        head = f"---- Permissions on {dataset} ----\nLocal+Descendent permissions:\n"
        return f"{head}\tuser keeper {self.allowed}\n"

    def zfs_list(self, *words):
        if "-Hpd1" not in words:
            return super().zfs_list(*words)
        top, tag = words[-1], words[-2].split(",")[-1]
        if top not in self.stored:
            return Result(1, err=f"cannot open '{top}': dataset does not exist")
        names = (name for name in self._below(top) if top in (name, name.rpartition("/")[0]))
        return "".join(
            f"{n}\t{self.room}\t{self.stored[n].properties.get(tag, '-')}\n" for n in names
        )
