"""Small machines whose partitions have places, and a backend for the runs that share a disk."""

import uuid

from tests.support.machines import GIB, MIB, debian, disk, mount, part, plan_for, pools_of
from tests.support.piloting import StubBackend, run_status
from zinstall.model.disk import EFI_TYPES
from zinstall.model.errors import HoldsWork, SourceLocked
from zinstall.model.event import Event
from zinstall.model.finding import blocker
from zinstall.model.journal import (
    REBOOT,
    SOURCE_PASSPHRASE,
    Choice,
    NodeRecord,
    Private,
    Question,
)
from zinstall.model.machine import Soundness, Zfs
from zinstall.planner.room.reclaim import EfiUse, plan_reclaim

OLD_SECRET = "the old secret"
ROOT_UUID = "00000000-0000-4000-8000-0000000000aa"
LOCKED = "vault is resized only with its passphrase, and none that was given fits."
REBOOT_QUESTION = Question(
    key=REBOOT,
    text=(
        "/ shrinks during the next boot, which takes longer than usual and needs nothing from "
        "you. Reboot now, and then run `zinstall resume`."
    ),
    choices=(Choice(key="retry", text="It has restarted: go on"),),
)


def laid_out(path, *contents, size=200 * GIB):
    """`contents` are pairs of a filesystem and its size, in their order on the disk."""
    parts, start = [], MIB
    for number, (filesystem, length) in enumerate(contents, 1):
        name = f"{path}{number}"
        fields = {"partition_uuid": str(uuid.uuid5(uuid.NAMESPACE_OID, name))}
        fields |= {"partition_type": EFI_TYPES[0]} if filesystem == "vfat" else {}
        fields |= {"uuid": ROOT_UUID} if name == "/dev/sda2" else {}
        parts.append(
            part(name, filesystem, start=start, size=length, partition_number=number, **fields)
        )
        start += length
    return disk(path, *parts, size=size, table="gpt", table_uuid=f"table-{path[-1]}", model="SSD")


def laptop(*others, root=199 * GIB, behind=(), filesystem="ext4", least=20 * GIB, **changes):
    own = laid_out("/dev/sda", ("vfat", 512 * MIB), (filesystem, root), *behind)
    machine = debian(boot_id="first", **changes)
    return machine.but(
        disks=(own, *others),
        mounts=(mount("/", "/dev/sda2", filesystem), *machine.mounts[1:]),
        fstab=(machine.fstab[0].but(source=f"UUID={ROOT_UUID}"), *machine.fstab[1:]),
        soundness={"/": Soundness(errors=0, least=least)},
    )


def dual_boot(*others):
    """Windows, and two data partitions behind it, and then 29 GiB that are unallocated."""
    behind = ("ntfs", 50 * GIB), ("exfat", 20 * GIB), ("xfs", 20 * GIB)
    return laptop(*others, root=80 * GIB, behind=behind)


def windows_disk():
    return laid_out("/dev/sdb", ("vfat", 100 * MIB), ("ntfs", 120 * GIB))


def shared_job(machine=None, run=None, **target):
    target = target or {"space": "shrink"}
    return plan_for(machine or laptop(), "/dev/sda", target=target, run=run or {}).require_job()


def stopped_at(job, name, state="failed", **fields):
    status = run_status(job)
    node = NodeRecord(name=name, title="Shrink the old system", state=state, attempts=1, **fields)
    return status.but(journal=status.journal.but(nodes=(node,)))


def with_new_partitions(machine, job):
    """As the run leaves the disks."""
    (target,), shrink = job.layout.disks, job.room and job.room.shrink
    new = [
        part(
            f"{target.device}{p.number}",
            "vfat" if p.role == "efi" else "zfs_member",
            partition_uuid=p.guid,
            partition_number=p.number,
            start=p.start,
            size=p.size,
        )
        for p in target.partitions
    ]

    def changed(old):
        kept = (
            p.but(size=shrink.partition_size) if shrink and shrink.partition.is_at(p) else p
            for p in old.children
        )
        return old.but(children=(*kept, *new), table="gpt")

    disks = (changed(d) if d.path == target.device else d for d in machine.disks)
    return machine.but(disks=tuple(disks))


class Sharing(StubBackend):
    """With `is_locked`, nothing is done to the old system without its passphrase."""

    def __init__(self, machine, status=None):
        super().__init__(machine, status)
        self.is_locked = self.holds_work = False
        self.aborts, self.secrets, self.found_later = [], [], ()

    def add_source_passphrase(self, secret):
        self.secrets.append(secret.get_secret_value())

    @property
    def _stays_locked(self):
        return self.is_locked and OLD_SECRET not in self.secrets

    async def begin(self, plan, run_id, request):
        await super().begin(plan, run_id, request)
        journal, last = self.last_run.journal, NodeRecord(name="export", title="Export")
        self.last_run = self.last_run.but(journal=journal.but(nodes=(*journal.nodes, last)))

    async def follow(self):
        if self._stays_locked and self.last_run.journal.workflow == "convert":
            question = Question(key=SOURCE_PASSPHRASE, text=LOCKED)
            self.endings.insert(
                0, Event(kind="end", outcome="refused", text=LOCKED, question=question)
            )
        yield await anext(super().follow())

    async def abort(self, say, wipe=False, even_if_booted=False):
        journal = self.last_run.journal
        if self.holds_work and not even_if_booted:
            raise HoldsWork("The new system was booted, so it may hold work that is nowhere else.")
        if self._stays_locked:
            raise SourceLocked(LOCKED)
        self.last_run = self.last_run.but(journal=journal.but(aborted=True))
        self.aborts.append((wipe, even_if_booted))
        self.machine = laptop()
        say("/ has its room again.")

    async def look_at_old_system(self, device):
        if self._stays_locked:
            return [blocker(SOURCE_PASSPHRASE, "The old disk is locked.", "")]
        if self.found_later:
            journal = self.last_run.journal.but(private=Private(leftovers=self.found_later))
            self.last_run = self.last_run.but(journal=journal)
        return []

    async def plan_reclaim(self, machine, name, run_id):
        use = {"/dev/sda1": EfiUse(old_system=True, others=False)}
        return plan_reclaim(machine, self.record, name, use, run_id)


def moved(machine=None, onto="/dev/sda", encryption="none", **target):
    """The committed new system, with the old one still there."""
    machine = machine or laptop()
    target = target or ({"space": "shrink"} if onto == "/dev/sda" else {})
    job = plan_for(machine, onto, target=target, pool={"encryption": encryption}).job
    layout = job.layout
    running = with_new_partitions(machine, job).but(
        mounts=(mount("/", layout.environment.root, "zfs"),),
        fstab=(),
        soundness={},
        zfs=Zfs(loaded=True, imported=pools_of(layout, onto)),
    )
    return Sharing(running, run_status(job, private=Private(leftovers=())))


def enlarged(encryption="none"):
    """On a disk of its own, which has since become twice as large. The old disk is gone."""
    backend = moved(laptop(disk("/dev/sdb")), "/dev/sdb", encryption)
    backend.machine = backend.machine.but(disks=(backend.machine.disks[1].but(size=200 * GIB),))
    return backend
