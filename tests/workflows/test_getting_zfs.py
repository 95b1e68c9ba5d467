"""From a system without ZFS to a loaded module, or to a refusal with commands. apt is real."""

import asyncio
import os
import re
import shutil

import pytest

from steps.convert.run import Conversion
from steps.convert.software import compiling
from steps.rescue_zfs import get_zfs
from tests.support.fakes.archive import Archive, kernel, package, zfs
from tests.support.fakes.computer import KERNEL, write_files
from tests.support.fakes.programs import PACKAGES
from tests.workflows.test_secure_boot import ENFORCED, MOK_LIST, put
from zinstall.engine.events import EventReader
from zinstall.model.errors import Refused
from zinstall.planner.commands import install_in_copy
from zinstall.system.apt import DPKG_LOCK
from zinstall.system.lock import try_lock
from zinstall.system.runner import Result
from zinstall.system.tree import Tree

RUNNING, CURRENT = kernel("6.12.1", "6.12.1-1"), kernel("6.12.9", "6.12.9-1")
BACKPORTED = kernel("7.3.1", "7.3.1-1~bpo13+1")
TOOLS = [package(name, "1") for name in ("dkms", "mokutil", "openssl")]
ZFS, NEWER_ZFS = zfs("2.3.9-1", "7.2"), zfs("2.4.5-1~bpo13+1", "7.3")
SOURCES = "etc/apt/sources.list"


class System(Archive):
    def __init__(self, computer, control):
        super().__init__(computer)
        self.control = control
        for root in (computer.root, computer.source):
            shutil.rmtree(root / "lib/modules")
            (root / f"boot/vmlinuz-{KERNEL}").unlink()
        self.write({SOURCES: self.line("trixie")})
        self.publish("trixie", [*RUNNING, *ZFS, *TOOLS])
        self.set_installed(package(name, "2.12") for name in PACKAGES if "zfs" not in name)

    def runs(self, packages):
        """The image and its metapackage, without headers."""
        self.set_installed(packages[::2])
        self.boots(packages)

    def boots(self, packages):
        self.computer.reboot()
        shutil.rmtree(self.computer.root / "sys/module/zfs", ignore_errors=True)
        release = packages[0]["Package"].removeprefix("linux-image-")
        write_files(self.computer.root, {"proc/sys/kernel/osrelease": release})

    async def convert(self):
        return await self.control.convert(until="prerequisites", prerequisites={"install": True})

    async def resume(self, **request):
        return await self.control.go_on(until="prerequisites", **request)

    async def prepares(self):
        end = await self.convert()
        assert end.outcome == "paused", end.text

    async def refusal(self):
        end = await self.convert()
        assert (end.outcome, self.computer.count("wipefs")) == ("refused", 0), end.text
        return end.text

    def sources(self):
        return (self.computer.root / SOURCES).read_text()

    def said(self):
        return [*EventReader(self.control.state.events_path).new_events()]


@pytest.fixture
def system(computer, control, monkeypatch):
    roomy = os.statvfs_result((4096, 4096, 10**6, 10**6 - 1000, 10**6 - 1000, 0, 0, 0, 0, 255))
    monkeypatch.setattr(os, "statvfs", lambda _: roomy)
    monkeypatch.setattr(
        type(computer.host), "has_program", lambda _, n: n not in ("smartctl", "zpool")
    )
    return System(computer, control)


async def test_a_current_system_gets_zfs_and_the_copy_the_rest(system):
    system.runs(RUNNING)
    system.write({"etc/initramfs-tools/update-initramfs.conf": "update_initramfs=yes\n"})
    mounted = []
    system.on_install = lambda _: mounted.extend(system.computer.mounts)
    await system.prepares()
    assert {"zfs-dkms", "zfs-zed", f"linux-headers-{KERNEL}"} <= system.installs[0].keys()
    assert system.fetched() == {"zfs-initramfs": "2.3.9-1", "linux-headers-amd64": "6.12.1-1"}
    assert system.sources() == system.line("trixie", "main contrib")
    assert "/etc/initramfs-tools/update-initramfs.conf" in mounted


async def test_a_compile_shows_that_it_is_alive(scratch, monkeypatch):
    monkeypatch.setattr(compiling, "TICK_SECONDS", 0)
    write_files(scratch, {"var/lib/dkms/zfs/2.1/build/module/zfs/left-over.o": ""})
    built = {f"var/lib/dkms/zfs/2.3/build/module/zfs/{name}": "" for name in ("a.o", "b.c")}
    reports = asyncio.Queue()
    async with compiling.watching(reports.put_nowait, Tree(scratch)):
        assert (await reports.get()).activity.startswith("Installing packages, ")
        write_files(scratch, built)
        await reports.get()
        shown = (await reports.get()).activity
    assert re.fullmatch("Compiling ZFS, .* s so far, with 1 file done", shown)


async def test_headers_that_left_the_archive_take_the_current_kernel_and_a_reboot(system):
    system.runs(RUNNING)
    system.publish("trixie", [*CURRENT, *ZFS, *TOOLS])
    end = await system.convert()
    assert (end.question.key, "6.12.9-amd64" in end.text, system.installs) == ("kernel", True, [])
    assert (await system.resume()).question.key == "kernel"
    assert (await system.resume(answer="install")).question.key == "reboot"
    assert system.installs == [{fields["Package"]: "6.12.9-1" for fields in CURRENT}]
    system.boots(RUNNING)
    assert "Advanced options" in (await system.resume()).text
    system.boots(CURRENT)
    assert (await system.resume()).outcome == "paused"
    assert (system.fetched(), system.computer.count("wipefs")) == ({"zfs-initramfs": "2.3.9-1"}, 0)


async def test_a_newer_kernel_that_is_installed_takes_only_the_reboot(system):
    system.runs(RUNNING)
    system.set_installed(CURRENT[::2])
    system.publish("trixie", [*CURRENT, *ZFS, *TOOLS])
    assert ((await system.convert()).question.key, system.installs) == ("reboot", [])
    system.boots(CURRENT)
    assert (await system.resume()).outcome == "paused"
    assert "linux-headers-6.12.9-amd64" in system.installs[0]


@pytest.mark.parametrize("keeps_metapackage", [True, False])
async def test_the_headers_metapackage_brings_no_kernel_unannounced(system, keeps_metapackage):
    system.runs(RUNNING)
    system.publish("trixie", [*RUNNING[: 4 if keeps_metapackage else 2], *CURRENT, *ZFS, *TOOLS])
    await system.prepares()
    announced = any("gets the current kernel, 6.12.9-amd64" in e.text for e in system.said())
    assert announced == ("linux-image-6.12.9-amd64" in system.fetched()) != keeps_metapackage
    assert "linux-image-6.12.9-amd64" not in system.installed


async def test_a_newest_kernel_without_headers_is_succeeded_in_the_copy(system):
    system.runs(RUNNING)
    system.set_installed(kernel("6.12.5", "6.12.5-1")[::2])
    system.publish("trixie", [*RUNNING[:2], *CURRENT, *ZFS, *TOOLS])
    await system.prepares()
    assert system.fetched().keys() == {"zfs-initramfs", *(each["Package"] for each in CURRENT)}


@pytest.mark.parametrize(
    ("flavour", "meta"), [("cloud-amd64", "cloud-amd64"), ("amd64", "6.12-amd64")]
)
async def test_each_flavour_gets_its_own_headers(system, flavour, meta):
    own = kernel("6.12.2", "6.12.2-1", flavour, meta)
    system.runs(own)
    system.publish("trixie", [*own, *RUNNING, *ZFS, *TOOLS])
    await system.prepares()
    assert system.fetched().keys() == {"zfs-initramfs", f"linux-headers-{meta}"}


async def test_a_backports_kernel_gets_all_of_zfs_from_backports(system):
    system.runs(BACKPORTED)
    system.publish("trixie-backports", [*BACKPORTED, *NEWER_ZFS])
    system.write({SOURCES: system.line("trixie") + system.line("trixie-backports")})
    await system.prepares()
    got = system.installs[0] | system.fetched()
    assert {got[fields["Package"]] for fields in NEWER_ZFS} == {"2.4.5-1~bpo13+1"}
    assert got["linux-headers-amd64"] == "7.3.1-1~bpo13+1"


async def test_an_installed_zfs_from_backports_gets_its_own_initramfs_package(system):
    system.runs(RUNNING)
    system.set_installed([*NEWER_ZFS[:4], *TOOLS, *RUNNING])
    assert "trixie-backports main contrib' >>" in await system.refusal()
    system.publish("trixie-backports", [*BACKPORTED, *NEWER_ZFS])
    system.write({SOURCES: system.line("trixie") + system.line("trixie-backports")})
    assert (await system.resume()).outcome == "paused"
    assert (system.installs, system.fetched()) == ([], {"zfs-initramfs": "2.4.5-1~bpo13+1"})


async def test_the_commands_of_a_refusal_for_a_too_new_kernel_lead_on(system):
    system.runs(BACKPORTED)
    system.set_installed(BACKPORTED)
    text = await system.refusal()
    assert "supports Linux up to 7.2" in text
    assert f"echo 'deb {system.url} trixie-backports main contrib' >>" in text
    system.publish("trixie-backports", [*BACKPORTED, *NEWER_ZFS])
    system.write(
        {"etc/apt/sources.list.d/backports.list": system.line("trixie-backports", "contrib")}
    )
    assert (await system.resume()).outcome == "paused"


@pytest.mark.parametrize(
    ("packages", "cause"),
    [
        (kernel("7.4.1", "7.4.1-1~bpo13+1"), "supports Linux up to 7.3"),
        (kernel("6.12.1", "6.12.1-1", "rt-amd64"), "real-time"),
    ],
)
async def test_a_kernel_that_no_zfs_supports_is_refused(system, packages, cause):
    system.runs(packages)
    system.publish("trixie-backports", [*packages, *NEWER_ZFS])
    system.write({SOURCES: system.line("trixie") + system.line("trixie-backports")})
    text = await system.refusal()
    assert (cause in text, system.installs) == (True, [])
    assert "linux-image-amd64/trixie linux-headers-amd64/trixie" in text


async def test_a_kernel_of_ones_own_without_headers_is_refused(system):
    system.runs([package("linux-image-6.13.0-mine", "1")])
    assert "apt-get purge linux-image-6.13.0-mine" in await system.refusal()


async def test_a_hold_that_is_in_the_way_is_named(system):
    system.held = {"linux-image-amd64", "efibootmgr"}
    system.runs(RUNNING)
    system.publish("trixie", [*CURRENT, *ZFS, *TOOLS])
    assert (await system.refusal()).split("\n")[2] == "  apt-mark unhold linux-image-amd64"


async def test_old_lists_are_renewed(system):
    system.runs(RUNNING)
    system.write({SOURCES: system.line("trixie", "main contrib")})
    system.publish("trixie", [*RUNNING, *zfs("2.3.2-1", "7.2"), *TOOLS])
    assert system.real("apt-get", "update").ok
    system.publish("trixie", [*RUNNING, *ZFS, *TOOLS])
    await system.prepares()
    assert system.installed["zfs-dkms"]["Version"] == "2.3.9-1"


async def test_without_the_network_the_update_is_blamed(system):
    system.runs(RUNNING)
    shutil.rmtree(system.folder)
    text = await system.refusal()
    assert ("could not renew" in text, "  apt-get update" in text) == (True, True)


async def test_a_dead_vendor_holds_nothing_up(system):
    system.runs(RUNNING)
    system.write({"etc/apt/sources.list.d/gone.list": system.line("vendor")})
    await system.prepares()


async def test_a_mirror_without_contrib_is_left_as_it_was(system):
    system.runs(RUNNING)
    system.publish("trixie", [*RUNNING, *TOOLS], components=["main"])
    system.publish("trixie-security", [*RUNNING, package("zfs-other", "1")])
    system.write({SOURCES: (before := system.line("trixie") + system.line("trixie-security"))})
    assert "apt has no source for zfs" in await system.refusal()
    assert system.sources() == before


async def test_a_current_kernel_from_backports_brings_what_it_needs_from_there(system):
    system.runs(kernel("7.1.1", "7.1.1-1~bpo13+1"))
    system.set_installed([package("linux-base", "4.12")])
    image, *others = BACKPORTED
    needy = image | {"Pre-Depends": "linux-base (>= 4.17~)"}
    system.publish("trixie", [*RUNNING, *ZFS, *TOOLS, package("linux-base", "4.12")])
    system.publish("trixie-backports", [needy, *others, *NEWER_ZFS, package("linux-base", "4.17")])
    system.write({SOURCES: system.line("trixie") + system.line("trixie-backports")})
    assert (await system.convert()).question.key == "kernel"
    assert (await system.resume(answer="install")).question.key == "reboot"
    assert system.installs[0]["linux-base"] == "4.17"


async def test_an_apt_that_is_running_is_waited_for(system, monkeypatch):
    system.runs(RUNNING)
    locks, report = [try_lock(system.computer.host.path(DPKG_LOCK))], Conversion.report

    def ending_the_other(run, progress):
        if "Waiting for apt" in progress.activity and not system.installs:
            os.close(locks.pop())
        report(run, progress)

    monkeypatch.setattr(Conversion, "report", ending_the_other)
    await system.prepares()
    assert locks == []


async def test_a_full_boot_names_the_kernels_that_can_go(system, monkeypatch):
    system.set_installed(kernel("6.12.0", "6.12.0-1")[:1])
    system.runs(RUNNING)
    system.publish("trixie", [*CURRENT, *ZFS, *TOOLS])
    roomy, full = os.statvfs("/"), os.statvfs_result((4096, 4096, 100, 0, 0, 0, 0, 0, 0, 255))
    monkeypatch.setattr(os, "statvfs", lambda path: full if str(path).endswith("/boot") else roomy)
    assert "  apt-get purge linux-image-6.12.0-amd64\n" in await system.refusal()


async def test_the_compile_fits_itself_to_the_memory(system, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    system.runs(RUNNING)
    memory = "MemTotal: 4194304 kB\nMemAvailable: 200000 kB\nSwapFree: {} kB\n"
    write_files(system.computer.root, {"proc/meminfo": memory.format(0)})
    assert "swapon" in await system.refusal()
    write_files(system.computer.root, {"proc/meminfo": memory.format(1048576)})
    assert (await system.resume()).outcome == "paused"
    assert system.computer.count("OMP_NUM_THREADS=2", "zfs-dkms") == 1


async def test_a_package_that_dpkg_cannot_finish_is_named(system):
    system.runs(RUNNING)
    system.set_installed([package("sore", "1") | {"Status": "install ok half-configured"}])
    text = await system.refusal()
    assert ("cannot finish sore" in text, "  dpkg --configure -a" in text) == (True, True)


@pytest.mark.parametrize(
    ("log", "cause"),
    [("a.c:1: error: no such member\nmore", "error: no such member"), ("Killed signal", "memory")],
)
async def test_a_failed_compile_says_why(system, log, cause):
    system.runs(RUNNING)
    system.write({"var/lib/dkms/zfs/2.3.9/build/make.log": log})
    consult = "Consult /var/lib/dkms/zfs/2.3.9/build/make.log for more information."
    system.on_install = lambda _: Result(100, consult, "E: dpkg returned an error code")
    assert cause in await system.refusal()


@pytest.mark.parametrize("is_behind", [False, True])
async def test_the_key_is_enrolled_before_the_compile_with_one_reboot(system, is_behind):
    system.runs(RUNNING)
    signed = [package(name, "1") for name in ("shim-signed", "grub-efi-amd64-signed")]
    system.set_installed(signed)
    put(system.computer.root, ENFORCED, b"\x06\0\0\0\x01")
    kernels = CURRENT if is_behind else RUNNING
    system.publish("trixie", [*kernels, *ZFS, *TOOLS])
    end = await system.convert()
    end = await system.resume(answer="install") if is_behind else end
    assert (end.question.key, "zfs-dkms" in system.installed) == ("enrol", False)
    assert "mokutil" in system.installed
    certificate = system.computer.host.path("/var/lib/dkms/mok.pub").read_bytes()
    put(system.computer.root, MOK_LIST, b"\x06\0\0\0" + certificate)
    system.boots(kernels)
    assert (await system.resume()).outcome == "paused"


async def test_a_rescue_system_gets_zfs_for_its_running_kernel(system):
    system.runs(RUNNING)
    system.on_install = lambda _: setattr(system.computer, "module_info", "2.3.9")
    await get_zfs(system.computer.host, lambda _: None)
    assert {"zfs-dkms", "zfsutils-linux", f"linux-headers-{KERNEL}"} <= system.installs[0].keys()
    assert system.sources() == system.line("trixie", "main contrib")
    assert system.computer.count("modprobe") == 1


async def test_a_rescue_system_whose_headers_are_gone_is_sent_to_the_stick(system):
    system.runs(RUNNING)
    system.publish("trixie", [*CURRENT, *ZFS, *TOOLS])
    with pytest.raises(Refused, match=f"apt has no linux-headers-{KERNEL}.*rescue-image"):
        await get_zfs(system.computer.host, lambda _: None)
    assert system.installs == []


async def test_a_rescue_system_under_secure_boot_compiles_nothing(system):
    system.runs(RUNNING)
    put(system.computer.root, ENFORCED, b"\x06\0\0\0\x01")
    with pytest.raises(Refused, match="Secure Boot"):
        await get_zfs(system.computer.host, lambda _: None)
    assert (system.installs, system.sources()) == ([], system.line("trixie"))


def test_the_copy_takes_its_packages_whatever_release_apt_prefers(system):
    system.write({"etc/apt/apt.conf.d/release": 'APT::Default-Release "trixie";\n'})
    (fetched,) = system.folder.glob("pool/dkms_*")
    words = install_in_copy([str(fetched)]).argv
    assert "Inst dkms" in system.real(*words[words.index("apt-get") :], "--simulate").out
