"""The script of boot environments: its snapshot before apt, its pruning, menu and fallback."""

import time

import pytest

from tests.support.fakes.shell_zfs import ALONE, BOOTS, KERNEL, ROOTS, ScriptRoot
from tests.support.machines import GIB, MIB
from tests.support.shell_root import needs_root
from zinstall.planner.environments import places
from zinstall.planner.environments.states import is_before_apt

pytestmark = needs_root
SETTINGS = "VERSION 2\nAPT::Architecture=amd64\n\n"
UPGRADE = "vim 1 < 2 /vim.deb\nvim 1 < 2 **CONFIGURE**\nnano 1 > - **REMOVE**\n"
FALLBACK = "debian@apt-1-1"


@pytest.fixture
def system(scratch):
    return ScriptRoot(scratch).set_up()


def apt(system, changes=UPGRADE):
    system.write("/from-apt", SETTINGS + changes)
    status, said = system.run("sh", "-c", f"{places.SCRIPT} before-apt </from-apt")
    assert status == 0, said
    return said


def test_each_run_of_apt_is_saved_and_the_first_is_the_fallback(system):
    said = apt(system)
    apt(system)
    first, second = system.snapshots()
    assert (is_before_apt(first), is_before_apt(second)) == (True, True)
    assert f"`zinstall rollback {first}` undoes" in said
    assert system.label(f"debian@{first}", "packages") == "vim nano"
    assert (system.start.fallback, system.start.fallback_kernel) == (f"debian@{first}", KERNEL)


def test_an_environment_that_is_only_tried_gets_no_fallback(system):
    system.arm(start="debian-other")
    apt(system)
    assert (len(system.snapshots()), system.start.fallback) == (1, "")


def test_a_run_that_changes_nothing_is_not_saved(system):
    assert (apt(system, ""), system.snapshots()) == ("", [])


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("/failing", f"snapshot.*{ROOTS}"),
        ("/failing", f"snapshot.*{BOOTS}"),
        ("/failing", "."),
        ("/bin/zfs", None),
        (places.BEFORE_APT, None),
        (places.START, "zinstall_start='"),
        ("/boot/grub/.unmounted", ""),
        ("/proc/spl/kstat/zfs/bpool/state", "SUSPENDED\n"),
        ("/proc/1/root", None),
        ("/running", "/dev/sda2\n"),
    ],
)
def test_apt_goes_on_when_nothing_can_be_saved_and_no_half_is_left(system, path, text):
    system.remove(path) if text is None else system.write(path, text)
    assert "undoes" not in apt(system)
    assert (system.snapshots(), system.start.fallback) == ([], "")


def with_needed_snapshots(system):
    system.add(FALLBACK, "apt")
    system.add("debian@apt-1-2", "apt", userrefs=1)
    system.add("debian@apt-1-3", "apt", clones=f"{ROOTS}/debian-apt-1-3")
    system.add("debian@backup-0a1b2c3d-1")
    system.add("debian@install")
    system.arm(fallback=FALLBACK)
    return system.snapshots()


def test_pruning_keeps_ten_beside_those_that_are_needed(system):
    needed = with_needed_snapshots(system)
    system.add("debian@mine", "by hand")
    spare = [f"apt-2-{number}" for number in range(13)]
    for name in spare:
        system.add(f"debian@{name}", "apt")
    system.write("/active", "zinstall-worker.service\n")
    system.script("tidy", f"debian@{spare[-1]}")
    assert system.snapshots() == [*needed, "mine", *spare], "a backup may be sending them"
    system.remove("/active")
    system.script("tidy", f"debian@{spare[-1]}")
    assert system.snapshots() == [*needed, "mine", *spare[3:]]


@pytest.mark.parametrize(
    ("room", "left", "status"),
    [
        (60, ["mine", "apt-2-1", "apt-2-2"], 0),
        (40, ["mine", "apt-2-2"], 0),
        (30, ["mine"], 0),
        (20, [], 0),
        (5, ["mine"], 1),  # giving that up would not help
    ],
)
def test_a_full_boot_pool_loses_no_more_than_it_must_and_the_owners_last(
    system, room, left, status
):
    needed = with_needed_snapshots(system)
    for name, why in {"mine": "by hand", "apt-2-1": "apt", "apt-2-2": "apt"}.items():
        system.add(f"debian@{name}", why, used=10 * MIB)
    system.set("bpool", size=room * MIB)
    system.script("make-room", expect=status)
    assert system.snapshots() == [*needed, *left]
    assert system.run("/etc/kernel/preinst.d/zinstall")[0] == 0


def test_a_hold_on_one_half_keeps_both(system):
    system.add("debian@apt-2-1", "apt")
    system.set(f"{ROOTS}/debian@apt-2-1", userrefs=1)
    system.set("bpool", size=0)
    assert "No snapshot is taken" in apt(system)
    assert system.snapshots() == ["apt-2-1"]


def test_a_full_root_pool_keeps_the_latest_snapshot(system):
    needed = with_needed_snapshots(system)
    system.add("debian@apt-2-1", "apt")
    system.set("rpool", size=MIB, used=50 * GIB)
    apt(system)
    latest = system.snapshots()[-1]
    system.script("tidy", f"debian@{latest}")
    assert system.snapshots() == [*needed, latest]


def offered(system):
    rows = map(str.split, system.read(places.MENU).splitlines())
    return [tuple(row[1:]) for row in rows if row[0] == "zinstall_load"]


def test_the_menu_has_the_newest_first_and_names_a_free_environment(system):
    for state in ("debian@one", "debian-one", "debian@two"):
        system.add(state, "by hand")
    system.add("debian@hourly")
    system.set(f"{ROOTS}/debian@two", **{"org.zinstall:packages": 'x" $(reboot) {'})
    system.script("refresh", "debian@one", "debian@two")
    assert offered(system) == [
        ("debian@two", "debian-two"),
        ("debian@one", "debian-one-2"),
        ("debian@", "debian"),
    ]
    assert f'Linux {KERNEL}, before x reboot " {{' in system.read(places.MENU)


@pytest.mark.parametrize(
    ("path", "text", "cause"),
    [
        ("/features", "feature@lz4_compress\tactive\nfeature@newer\tenabled\n", "newer"),
        ("/etc/crypttab", "zinstall-0123abcd UUID=1 none\n", "luks"),
    ],
)
def test_an_outgrown_state_is_neither_offered_nor_fallen_back_to(system, path, text, cause):
    system.add(FALLBACK, "apt")
    system.arm(fallback=FALLBACK)
    system.script("refresh", FALLBACK)
    system.write("/features", system.read("/features").replace("disabled", "enabled"))
    system.script("refresh")
    assert (len(offered(system)), system.start.fallback) == (2, FALLBACK), "its ZFS knows that one"
    system.write(path, text)
    system.script("refresh")
    assert (offered(system), system.start.fallback) == ([("debian@", "debian")], "")
    assert system.read(places.OUTGROWN) == f"{FALLBACK}\t{cause}\n"


def armed(system, written, age=100):
    system.add(FALLBACK, "apt", creation=int(time.time()) - age)
    system.arm(fallback=FALLBACK, fallback_as="debian-fallback-1-1")
    system.write(f"{ALONE}{written}", "")


@pytest.mark.parametrize(
    ("written", "age", "named"),
    [
        ("/var/lib/postgresql/17/wal", 100, "/var/lib/postgresql/17/wal"),
        ("/films/new", 100, "/films/new"),
        ("/var/lib/app/app.sqlite3", 100, "/var/lib/app/app.sqlite3"),
        ("/var/lib/postgresql/17/wal", -100, None),
        ("/var/lib/dpkg/status", 100, None),
    ],
)
def test_a_shutdown_gives_up_the_fallback_if_data_is_newer(system, written, age, named):
    armed(system, written, age)
    said = system.script("stop")
    assert system.start.fallback == ("" if named else FALLBACK)
    assert (f"would take {named} back" in said) == bool(named)


def fall_back(system):
    system.write("/running", f"{ROOTS}/debian-fallback-1-1\n")
    system.script("fall-back")
    assert system.start.fallback == ""
    return system.start.start, "--force reboot" in system.read("/systemctl")


def test_a_fallback_becomes_the_default_and_says_so(system):
    armed(system, "/etc/broken")
    assert fall_back(system) == ("debian-fallback-1-1", False)
    notice = system.script("notice")
    assert "fell back to apt-1-1" in notice
    assert "`sudo zinstall rollback debian` returns" in notice


@pytest.mark.parametrize("is_readable", [True, False])
def test_a_fallback_turns_round_if_it_could_take_data_back(system, is_readable):
    armed(system, "/var/lib/mysql/ibdata1")
    if not is_readable:
        system.path(ALONE).rename(system.path("/elsewhere"))
    assert fall_back(system) == ("debian", True)
    assert "did not fall back" in system.read(places.NEWS)


@pytest.mark.parametrize("has_apt_run", [False, True])
def test_a_good_boot_ends_the_fallback_but_not_that_of_a_later_upgrade(system, has_apt_run):
    armed(system, "/etc/fine")
    system.write("/run/systemd/sessions/1", "CLASS=user\n")
    if has_apt_run:
        apt(system)
    system.script("confirm")
    assert system.start.fallback == f"debian@{system.snapshots()[-1]}" * has_apt_run


def test_the_notice_says_how_to_keep_a_state_from_the_menu(system):
    assert system.script("notice") == ""
    system.write("/running", f"{ROOTS}/debian-good\n")
    assert "To keep it, run `sudo zinstall rollback debian-good`" in system.script("notice")


def test_the_menu_follows_the_pruning_and_tests_for_no_file(system):
    """GRUB 2.06 finds no file on ZFS with its test."""
    for name in ("apt-2-1", "apt-2-2"):
        system.add(f"debian@{name}", "apt", used=10 * MIB)
    system.script("refresh", "debian@apt-2-1", "debian@apt-2-2")
    system.set("bpool", size=30 * MIB)
    system.script("make-room")
    assert [files for files, _ in offered(system)] == ["debian@apt-2-2", "debian@"]
    assert "[ -" not in system.read(places.MENU)


def test_a_new_mount_point_is_not_data(system):
    armed(system, "/var/lib/dpkg/status", 100)
    system.make_folder(f"{ALONE}/mnt/absent")
    system.script("stop")
    assert system.start.fallback == FALLBACK
