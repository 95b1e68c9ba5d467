"""Encryption and swap follow the source, unless the answers say otherwise."""

import fcntl
import os
import struct
import subprocess
import tomllib

import pytest

from steps.convert.exposure import fscrypt_findings
from tests.support.machines import GIB, MIB, debian, disk, levels, mount, part, plan_for, vault
from tests.support.piloting import StubBackend, wizard
from tests.workflows.test_conversion import SECRET
from zinstall.control.documents import save_answers
from zinstall.model.machine import Swap
from zinstall.model.tables import crypttab_entries
from zinstall.planner.boot import tables
from zinstall.probe import fscrypt
from zinstall.system.host import Host
from zinstall.system.installation import Installation

HOME = {
    "own": [vault("/dev/sda3", "home", "/home")],
    "mounts": [mount("/home", "/dev/mapper/home")],
}
SET_POLICY = 0x800C6613


def active_swap(fstab, plan):
    lines = tables.rewrite_fstab(fstab, plan.job, plan.selection).split("\n")
    return [line.split()[0] for line in lines if " swap" in line and not line.startswith("#")]


@pytest.mark.parametrize(
    "secret",
    [
        HOME,
        {"encrypted_folders": ("/home/owner/private",)},
        {"mounts": [mount("/home/owner", "/home/.ecryptfs/owner/.Private", "ecryptfs")]},
    ],
)
def test_only_an_explicit_none_decrypts(secret):
    followed = plan_for(debian(**secret)).job
    assert (followed.layout.encryption, followed.origin.may_decrypt) == ("native", False)
    for chosen in ("none", "native", "luks"):
        job = plan_for(debian(**secret), pool={"encryption": chosen}).job
        assert (job.layout.encryption, job.origin.may_decrypt) == (chosen, chosen == "none")


@pytest.mark.parametrize(
    ("machine", "source"),
    [
        (debian(), {}),
        (debian(**HOME), {"mounts": {"/home": "keep"}}),
        (debian(encrypted_folders=("/srv/a/b",)), {"exclude": ["/srv/a"]}),
    ],
)
def test_what_is_not_copied_does_not_encrypt_the_pool(machine, source):
    layout = plan_for(machine, source=source).layout
    assert (layout.encryption, layout.swap) == ("none", None)


@pytest.mark.parametrize(
    ("source", "fields", "size"),
    [
        ("UUID=uuid-sda3", {"own": [part("/dev/sda3", "swap", size=3 * GIB)]}, 3 * GIB),
        ("/swap", {"swaps": (Swap(path="/swap", is_file=True, size=GIB - 4096),)}, GIB),
        ("UUID=uuid-sda3", {"own": [part("/dev/sda3", "swap", size=64 * GIB)]}, 12800 * MIB),
    ],
)
def test_swap_that_goes_is_replaced(source, fields, size):
    fstab = f"{source} none swap sw\n"
    machine = debian(fstab=fstab, **fields)
    plan = plan_for(machine)
    assert (plan.layout.swap.kind, plan.layout.swap.size) == ("partition", size)
    assert active_swap(fstab, plan) == [f"UUID={plan.layout.swap.uuid}"]
    assert plan_for(machine, swap={"size": "1G"}).layout.swap.size == GIB
    assert plan_for(machine, swap={"kind": "none"}).layout.swap is None


def test_swap_that_no_table_names_is_replaced_too():
    machine = debian(own=[part("/dev/sda3", "swap", size=GIB, mountpoints=("[SWAP]",))])
    assert plan_for(machine).layout.swap.size == GIB


def test_encrypted_swap_does_not_become_a_partition_in_the_clear():
    own = [vault("/dev/sda3", "swap", filesystem="swap")]
    assert (
        plan_for(debian(own=own, fstab="/dev/mapper/swap none swap\n")).layout.swap.kind == "zram"
    )


@pytest.mark.parametrize(
    ("space", "source", "swap", "beside_encryption"),
    [
        (part("/dev/sdc1", "swap"), "UUID=uuid-sdc1", {}, ["/dev/mapper/zinstall-swap"]),
        (part("/dev/sdc1", "swap"), "UUID=uuid-sdc1", {"kind": "none"}, []),
        (part("/dev/sdc1", "ext4"), "/data/swap", {"kind": "zram"}, []),
        (vault("/dev/sdc1", "s", filesystem="swap"), "/dev/mapper/s", {}, ["/dev/mapper/s"]),
    ],
)
def test_no_swap_stays_in_the_clear_beside_an_encrypted_pool(
    space, source, swap, beside_encryption
):
    fstab, is_file = f"{source} none swap sw\n", space.filesystem == "ext4"
    mounts = [mount("/data", "/dev/sdc1")] * is_file
    machine = debian(disk("/dev/sdb"), disk("/dev/sdc", space), fstab=fstab, mounts=mounts)
    encrypted = plan_for(machine, pool={"encryption": "native"}, swap=swap)
    assert active_swap(fstab, encrypted) == beside_encryption
    assert active_swap(fstab, plan_for(machine, swap=swap)) == [source]


@pytest.mark.parametrize(
    ("key", "source", "expected"),
    [
        ("home luks,keyscript=decrypt_derived", {}, ["blocker"]),
        ("home luks,keyscript=/lib/cryptsetup/scripts/decrypt_derived", {}, ["blocker"]),
        ("home luks,keyscript=decrypt_derived", {"mounts": {"/home": "keep"}}, []),
        ("/etc/keys/data luks", {}, []),
        ("/etc/keys/data luks", {"exclude": ["/etc/keys"]}, ["blocker"]),
        ("none luks,header=/root/header", {"exclude": ["/root/header"]}, ["blocker"]),
        ("/key:UUID=uuid-sdb1 luks", {}, ["blocker"]),
    ],
)
def test_a_volume_that_stays_must_keep_its_key(key, source, expected):
    machine = debian(
        disk("/dev/sdb", part("/dev/sdb1", "ext4")),
        disk("/dev/sdc", vault("/dev/sdc1", "data", "/data")),
        own=HOME["own"],
        mounts=[*HOME["mounts"], mount("/data", "/dev/mapper/data")],
        crypttab=crypttab_entries(f"home UUID=uuid-sda3 none luks\ndata UUID=uuid-sdc1 {key}\n"),
    )
    plan = plan_for(machine, source=source)
    assert levels(plan, "derived-key") == expected


async def test_the_scan_finds_an_fscrypt_folder_that_the_probe_missed(scratch, mounts, monkeypatch):
    image, root = scratch / "image", scratch / "root"
    subprocess.run(["/sbin/mkfs.ext4", "-q", "-O", "encrypt", image, "16M"], check=True)
    private = mounts.mount(root, "-o", "loop", image) / "home/owner/private"
    private.mkdir(parents=True)
    folder = os.open(private, os.O_RDONLY)
    try:
        fcntl.ioctl(folder, SET_POLICY, struct.pack("4B8s", 0, 1, 4, 0, b"some key"))
    except OSError as error:
        pytest.skip(f"needs fscrypt: {error}")
    finally:
        os.close(folder)
    system = Installation(Host(), str(root))
    assert fscrypt.probe_encrypted_folders(system) == ("/home/owner/private",)
    monkeypatch.setattr(fscrypt, "QUICK_LOOK", 2)
    assert fscrypt.probe_encrypted_folders(system) == ()

    async def found(**answers):
        plan = plan_for(debian(), **answers)
        return [f.level for f in await fscrypt_findings(system, plan.job, plan.selection)]

    assert await found() == ["blocker"]
    assert await found(pool={"encryption": "none"}) == []
    assert await found(pool={"encryption": "native"}) == []
    assert await found(source={"exclude": ["/home/owner"]}) == []


async def test_enter_through_the_wizard_keeps_encryption_and_swap(tmp_path):
    own = [*HOME["own"], part("/dev/sda4", "swap", size=GIB)]
    backend = StubBackend(debian(own=own, mounts=HOME["mounts"], fstab="UUID=uuid-sda4 none swap"))
    async with wizard(backend) as user:
        await user.accepts("Convert this system")
        await user.accepts_until("Passphrase")
        await user.types(SECRET)
        await user.types(SECRET)
        await user.accepts_until("Review")
        save_answers(user.answers, str(tmp_path / "saved.toml"))
        await user.confirms("erase sdb")
        await user.sees("Switch now, at a time, or later")
    layout, saved = backend.plan.layout, tomllib.loads((tmp_path / "saved.toml").read_text())
    assert (layout.encryption, layout.swap.kind, layout.swap.size) == ("native", "partition", GIB)
    # On another machine, these answers follow that one.
    assert ("encryption" in saved["pool"], saved["swap"]) == (False, {})


async def test_the_wizard_decrypts_only_by_a_choice():
    async with wizard(StubBackend(debian(**HOME))) as user:
        await user.accepts("Convert this system")
        await user.opens("Pools")
        await user.sees("< native >")
        await user.press("left")
        await user.accepts("the pool will not be")
        await user.sees("Summary", "not encrypted")
        assert user.app.session.plan().job.origin.may_decrypt
