"""What `health` says of the next boot and the next upgrade, and what `guard` mends."""

import os
from functools import partial

import pytest

from steps.boot.guards import guard_files
from steps.boot.images import kernels_to_boot
from tests.support.fakes.archive import Archive, package, zfs
from tests.support.fakes.computer import KERNEL, write_files
from tests.support.fakes.control import FakeControl
from tests.workflows.test_backup import converted
from tests.workflows.test_secure_boot import ENFORCED, modinfo, put
from zinstall.control.guard import guard_system
from zinstall.control.health import check_health
from zinstall.model.errors import Refused
from zinstall.planner.health.boot import boot_findings
from zinstall.system.runner import Result
from zinstall.system.tree import Tree

INSTALLED = "/usr/local/sbin/zinstall"


@pytest.fixture
async def control(computer):
    await converted(computer)
    computer.other_mounts.append("4 1 0:7 / /boot rw - zfs bpool/BOOT/debian rw")
    computer.publish()
    return FakeControl(computer)


async def found(computer):
    findings = boot_findings(await check_health(computer.host))
    return {f.code: (f.level, f.advice) for f in findings if f.code != "boot-audited"}


def answering(computer, answers):
    """The system's own scripts are tested apart."""

    def answer(others, words):
        known = (result for word, result in answers.items() if word in words)
        return next(known, Result(0) if words[0].startswith("/") else None) or others(words)

    computer.on_command = partial(answer, computer.on_command)


@pytest.mark.parametrize(
    ("version", "code", "level", "command"),
    [
        ("6.12.2-amd64", "kernel-held", "warning", "`zinstall-kernels mend 6.12.2-amd64`"),
        ("6.12.0-amd64", "old-kernel", "note", "`apt-get purge linux-image-6.12.0-amd64`"),
    ],
)
async def test_each_kernel_is_judged(computer, control, version, code, level, command):
    assert await found(computer) == {}
    write_files(computer.root, {f"boot/vmlinuz-{version}": "", f"lib/modules/{version}/a": ""})
    ((seen, (gravity, advice)),) = (await found(computer)).items()
    assert (seen, gravity, command in advice) == (code, level, True)


@pytest.mark.parametrize(
    ("word", "output", "code", "command"),
    [
        ("vermagic", "", "boot", f"zinstall-kernels mend {KERNEL}"),
        ("zdb", "    txg: 9\n    hostid: 255\n", "boot", "zgenhostid -f 000000ff"),
        ("compatibility", "off", "boot-features", "zpool set compatibility=grub2 bpool"),
    ],
)
async def test_a_fault_comes_with_its_command(computer, control, word, output, code, command):
    answering(computer, {word: Result(0, output)})
    assert f"`{command}`" in (await found(computer))[code][1]


async def test_a_key_that_is_not_enrolled_would_fail_the_boot(computer, control):
    put(computer.root, ENFORCED, b"\x06\0\0\0\x01")
    computer.module_info = modinfo()
    faults = (await check_health(computer.host)).boot_faults
    assert ["mokutil --import" in fault.remedy for fault in faults if fault.part == "key"] == [True]


async def test_a_disk_that_missed_an_upgrade_of_grub_shows(computer, control):
    computer.on_efi("zinstall/loader-versions").write_text("grub2-common 2.06\n")
    assert await found(computer) == {"boot": ("warning", "`zinstall guard` mends that.")}


async def test_a_boot_pool_without_room_for_a_kernel_shows(computer, control, monkeypatch):
    monkeypatch.setattr(os, "statvfs", lambda _: os.statvfs_result((1, 1, 9, 1, 1, 0, 0, 0, 0, 9)))
    assert "autoremove" in (await found(computer))["boot-room"][1]


async def test_what_would_spoil_the_next_upgrade_shows(computer, control):
    computer.packages += ["zfs-dkms", "linux-image-cloud-amd64", "systemd-boot"]
    advice = {code: text for code, (_, text) in (await found(computer)).items()}
    assert "`apt-get install linux-headers-cloud-amd64`" in advice["no-headers"]
    assert "`apt-get purge systemd-boot`" in advice["other-loader"]


@pytest.mark.parametrize("own_file", ["trixie", "bookworm", None])
async def test_guard_brings_a_system_of_the_first_release_up_to_date(computer, control, own_file):
    for path in guard_files(control.state.load().layout):
        computer.host.path(path).unlink()
    archive, packages = Archive(computer), [package("dkms", "1"), *zfs("2.3.9-1", "7.2")]
    for suite in ("bookworm", "trixie"):
        archive.publish(suite, packages)
    archive.set_installed(packages)
    sources = {"etc/apt/sources.list": archive.line("trixie")}
    if own_file:
        sources["etc/apt/sources.list.d/zinstall-contrib.list"] = archive.line(own_file, "contrib")
    archive.write(sources)
    archive.real("apt-get", "update")
    answering(computer, {"enable": Result(0)})
    assert (await found(computer)).keys() == {"unguarded", "zfs-source"}
    await guard_system(control, print)
    assert computer.host.read("/etc/apt/sources.list") == archive.line("trixie", "main contrib")
    assert not [*computer.root.glob("etc/apt/sources.list.d/*")]
    assert not {"unguarded", "zfs-source"} & (await found(computer)).keys()


async def test_guard_keeps_the_only_source_of_zfs(computer, control):
    archive, packages = Archive(computer), [package("dkms", "1"), *zfs("2.3.9-1", "7.2")]
    archive.publish("bookworm", packages)
    archive.publish("trixie", packages[:1])
    archive.set_installed(packages)
    sources = {
        "etc/apt/sources.list": archive.line("trixie"),
        "etc/apt/sources.list.d/zinstall-contrib.list": archive.line("bookworm", "contrib"),
    }
    archive.write(sources)
    answering(computer, {"enable": Result(0)})
    await guard_system(control, print)
    assert {path: computer.host.read(f"/{path}") for path in sources} == sources


async def test_guard_does_not_put_an_older_zinstall_in_the_place_of_a_newer(computer, control):
    computer.host.path(INSTALLED).unlink(missing_ok=True)
    write_files(computer.root, {INSTALLED[1:]: "newer"})
    answering(computer, {"--version": Result(0, "zinstall, version 99.0\n")})
    with pytest.raises(Refused, match="newer zinstall"):
        await guard_system(control, print)
    assert computer.host.read(INSTALLED) == "newer"


async def test_guard_is_refused_on_the_old_system(computer):
    control = FakeControl(computer)
    assert (await control.convert()).outcome == "done"
    with pytest.raises(Refused, match="not the converted system"):
        await guard_system(control, print)
    assert not computer.host.path("/usr/local/sbin/zinstall-kernels").exists()


async def test_an_attachment_brings_the_wait_for_its_disk(computer, control):
    wait = computer.host.path("/etc/initramfs-tools/scripts/init-premount/zinstall-wait")
    wait.unlink()
    computer.add_disk("/dev/vde")
    built = computer.count("update-initramfs")
    assert (await control.attach("/dev/vde")).outcome == "done"
    assert (wait.exists(), computer.count("update-initramfs")) == (True, built + 1)


async def test_a_repair_leaves_a_kernel_that_is_held_back(computer, control):
    write_files(computer.root, {"boot/vmlinuz-7.9.0-amd64": "", "lib/modules/7.9.0-amd64/a": ""})
    tree = Tree(computer.root)
    assert [kernel.version for kernel in kernels_to_boot(tree)] == [KERNEL]
    tree.remove("/usr/local/sbin/zinstall-kernels")
    assert kernels_to_boot(tree)[-1].version == "7.9.0-amd64"
