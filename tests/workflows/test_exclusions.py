"""What may be left out, on a recorded machine and on a real source."""

import os
import shutil

import pytest

from steps.convert.essentials import essential_findings
from steps.convert.exclusions import check_exclusions, restore_work_folders
from tests.support.fakes.computer import write_files
from tests.support.machines import codes, debian, disk, found, mount, part, plan_for
from zinstall.model.machine import Session
from zinstall.model.plan import Selection
from zinstall.system.host import Host
from zinstall.system.installation import Installation
from zinstall.system.runner import Result
from zinstall.system.tree import Tree

HARMLESS = """
    /usr/share/doc /usr/share/man /usr/share/locale /var/cache/apt /var/cache/apt/archives
    /var/lib/apt/lists /var/log /var/tmp /tmp /home /opt /usr/local /var/lib/dpkg/status-old
    /etc/shadow- /var/cache/debconf/config.dat-old /usr/lib/python3/dist-packages/numpy
    /dev /proc /run /sys
""".split()
# By package: whether it is essential, what it provides, what it depends on, and its files.
PACKAGES = {
    "bash": ("yes", "", "libtinfo6 (>= 6), awk | other", ["/bin", "/bin/rbash"]),
    "libtinfo6:amd64": ("no", "", "", ["/lib/libtinfo.so.6", "/usr/share/doc/libtinfo6/x"]),
    "mawk": ("no", "awk", "", ["/opt/mawk", "diverted by me to: /opt/mawk.real", "/var/spool"]),
    "tetris": ("no", "", "bash", ["/usr/games/tetris"]),
}


@pytest.mark.parametrize(
    "path",
    """
    /etc/shadow /etc/pam.d /etc/pam.d/common-auth /usr/lib/systemd /lib/systemd/systemd /bin/sh
    /usr/lib/x86_64-linux-gnu /lib/x86_64-linux-gnu /var/lib/dpkg/status /var/lib/dpkg/info/a.list
    /boot/vmlinuz-6.12.1-amd64 /lib/modules/6.12.1-amd64 /lib/modules/6.12.1-amd64/updates/dkms
    """.split(),
)
def test_a_recorded_machine_keeps_what_every_debian_needs(path):
    assert codes(plan_for(debian(), source={"exclude": [path]}), "blocker") == ["exclude-essential"]


def test_harmless_exclusions_are_planned():
    plan = plan_for(debian(), source={"exclude": [*HARMLESS, "/usr/lib/modules/5.10-removed"]})
    assert codes(plan, "blocker") == []


@pytest.mark.parametrize(
    ("place", "treatment", "is_refused"),
    [
        ("/usr/share", "keep", True),
        ("/usr/share", "copy", False),
        ("/var/cache", "skip", True),
        ("/var/cache", "keep", False),
        ("/usr/local", "skip", False),
    ],
)
def test_a_mount_that_is_not_copied_is_held_to_the_same(place, treatment, is_refused):
    disks = disk("/dev/sdb"), disk("/dev/sdc", part("/dev/sdc1", "ext4"))
    machine = debian(*disks, mounts=[mount(place, "/dev/sdc1")])
    plan = plan_for(machine, source={"mounts": {place: treatment}})
    assert codes(plan, "blocker") == ["mount-choice"] * is_refused


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="needs a system that dpkg manages")
async def test_the_real_dpkg_knows_more_than_the_list():
    system = Installation(Host())
    assert await essential_findings(system, HARMLESS) == []
    tar, library = os.path.realpath(shutil.which("tar")), "/usr/lib/x86_64-linux-gnu/libz.so.1"
    needed = [tar, *map(os.path.realpath, filter(os.path.exists, [library]))]
    findings = await essential_findings(system, needed)
    assert len(findings) == len(needed)
    assert "from the package tar" in findings[0].message


def answer_as_dpkg(words):
    if words[:2] == ("dpkg-query", "--listfiles"):
        return Result(0, "\n\n".join("\n".join(PACKAGES[name][3]) for name in words[2:]))
    if words[0] == "dpkg-query" and "Essential" in words[2]:
        rows = (
            f"installed\t{name}\t{row[0]} no\t{row[1]}\t, {row[2]}"
            for name, row in PACKAGES.items()
        )
        return Result(0, "\n".join(rows))
    return None


@pytest.fixture
def system(computer):
    """With /bin merged into /usr, a library behind two links, and dpkg's database moved away."""
    files = ("usr/bin/rbash", "data/libs/tinfo", "opt/mawk.real", "usr/games/tetris", "srv/a*")
    write_files(computer.root, dict.fromkeys((*files, "var/spool/mail", "moved/keep"), ""))
    (computer.root / "var/lib/dpkg").rename(computer.root / "moved/dpkg")
    for link, destination in {
        "bin": "usr/bin",
        "lib/libtinfo.so.6": "../srv/hop",
        "srv/hop": "/data/libs/tinfo",
        "var/lib/dpkg": "/moved/dpkg",
        "opt/mawk": "mawk",
    }.items():
        (computer.root / link).symlink_to(destination)
    computer.on_command = answer_as_dpkg
    return Installation(computer.host)


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/usr/bin/rbash", "/bin/rbash, from the package bash"),
        ("/data", "from the package libtinfo6"),
        ("/srv/hop", "from the package libtinfo6"),
        ("/opt/mawk.real", "from the package mawk"),
        ("/moved", "/var/lib/dpkg"),
        ("/var/lib/dpkg/status-old", "Name /moved/dpkg/status-old instead"),
        ("/home/*/.cache", "wildcards"),
    ],
)
async def test_a_real_source_refuses(system, path, words):
    [finding] = await check_exclusions(system, Selection(exclude=(path,)))
    assert (finding.level, words in str(finding)) == ("blocker", True)


async def test_a_real_source_refuses_to_skip_a_filesystem_that_it_needs(system):
    machine = debian(own=[part("/dev/sda3", "ext4")], mounts=[mount("/data", "/dev/sda3")])
    selection = plan_for(machine, source={"mounts": {"/data": "skip"}}).selection
    [finding] = await check_exclusions(system, selection)
    assert finding.message.startswith("/data cannot be left out")


async def test_a_real_source_allows(system):
    paths = ("/usr/games", "/var/spool", "/moved/keep", "/srv/a*", "/usr/share/doc")
    [finding] = await check_exclusions(system, Selection(exclude=paths))
    assert (finding.level, finding.message[-16:]) == ("warning", " /usr/share/doc.")


async def test_what_dpkg_needs_stops_a_run_before_the_erase(computer, control, system):
    end = await control.convert(source={"exclude": ["/data"]})
    assert (end.outcome, computer.count("wipefs")) == ("refused", 0)
    assert "libtinfo6" in end.text


@pytest.mark.parametrize(
    ("shown", "words"),
    [
        ("Id=mysql.service\nLoadState=not-found", "no such unit"),
        ("Id=mariadb.service\nLoadState=loaded", "Name mariadb.service instead"),
    ],
)
async def test_a_unit_that_would_not_be_spared_stops_it_too(computer, control, shown, words):
    computer.on_command = lambda argv: Result(0, shown) if "mysql.service" in argv else None
    end = await control.convert(run={"keep_running": ["mysql.service"]})
    assert (end.outcome, words in end.text, computer.count("wipefs")) == ("refused", True, 0)


def test_rescue_mode_spares_no_unit():
    machine = debian(session=Session(is_root=True, at_console=True, root_password_usable=True))
    plan = plan_for(machine, run={"quiesce": "rescue", "keep_running": ["nginx.service"]})
    assert "nginx.service" in found(plan, "keep-running")[0][1]


def test_the_folders_that_tools_work_in_come_back_empty(tmp_path):
    (tmp_path / "tmp").mkdir(0o700)
    restore_work_folders(Tree(tmp_path))
    modes = [(tmp_path / name).stat().st_mode & 0o7777 for name in ("tmp", "var/tmp", "var/log")]
    assert modes == [0o700, 0o1777, 0o755]
