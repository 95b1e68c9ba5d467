"""The short way through the wizard: the summary, saved answers, and a review that is brief."""

import asyncio
import sys

import pexpect
import pytest
from click.testing import CliRunner

from tests.support.machines import debian, disk, mount
from tests.support.piloting import PREPARED, TO_THE_REVIEW, StubBackend, wizard
from tests.wizard.gallery import server
from tests.wizard.test_rescue import LOCKED, OLD_SECRET, SYSTEM, RescueBackend
from tests.wizard.test_switch import prepared
from zinstall.cli import cli
from zinstall.control.documents import answers_keys, load_answers
from zinstall.model.answers import Answers

DEPARTURES = {
    "source.exclude": (["/srv/[old]"], "Left out /srv/[old]"),
    "source.mounts": ({"/boot/efi": "skip"}, "your choice: skip /boot/efi"),
    "source.containers": ("continue", "are given up"),
    "source.mount_options": ("continue", "are dropped"),
    "target.disks": (["/dev/sdb", "/dev/sdc"], "sdc: "),
    "target.topology": ("raidz1", "raidz1"),
    "target.erase_other_systems": (True, "another system may be erased"),
    "target.erase_uncopied": (True, "uncopied files may be erased"),
    "target.allow_failing": (True, "a failing disk may be used"),
    "pool.name": ("tank", "tank"),
    "pool.boot_name": ("start", "and start"),
    "pool.ashift": (13, "13, your choice"),
    "pool.compression": ("zstd-7", "zstd-7"),
    "pool.encryption": ("luks", "with LUKS"),
    "pool.console_access": (True, "you can type there"),
    "pool.arc_max": ("1G", "ARC limit 1G"),
    "swap.kind": ("zram", "zram"),
    "swap.size": ("300M", "300M"),
    "datasets.drop": (["/root"], "dropped /root"),
    "datasets.add": (["/srv/db"], "added /srv/db"),
    "datasets.tune": (
        {"/home": {"recordsize": "1M", "compression": "gzip", "quota": "9G", "snapshots": False}},
        "/home (recordsize 1M, compression gzip, quota 9G, snapshots no)",
    ),
    "prerequisites.install": (True, "may be installed"),
    "run.quiesce": ("services", "with the services stopped"),
    "run.keep_running": (["frpc.service"], "keeps frpc.service running"),
    "run.writers": ("continue", "if programs still write"),
    "run.verify": ("metadata", "only metadata"),
    "run.restart_services": (True, "restarts the services"),
    "run.workers": (3, "3 workers"),
    "run.bandwidth_limit": ("20M", "20M a second"),
    "upkeep.scrub": ("none", "no scrubs"),
    "upkeep.mail": ("me@example.org", "me@example.org"),
    "upkeep.boot_environments": (True, "boot environments"),
    "upkeep.snapshots": (True, "automatic snapshots"),
}
TOPICS = ("Disks", "Topology", "ashift", "Pools", "Filesystems", "Left out", "Memory", "Datasets")


def saved(**tables):
    return Answers.model_validate({"version": 1, "target": {"disks": ["/dev/sdb"]}, **tables})


def unusual():
    tables = {}
    for key, (value, _) in DEPARTURES.items():
        table, _, name = key.partition(".")
        tables.setdefault(table, {})[name] = value
    return saved(**tables)


def two_spares(**changes):
    return debian(disk("/dev/sdb"), disk("/dev/sdc"), **changes)


async def test_every_answer_that_departs_from_its_default_is_shown():
    keys = {key for key in answers_keys() if key.count(".") == 1}
    shared = {"target.space", "target.partitions", "target.has_backup"}  # in test_one_disk.py
    assert keys - DEPARTURES.keys() == {"source.root", "source.subvolume", *shared}
    async with wizard(StubBackend(two_spares()), saved=unusual()) as user:
        await user.sees("Summary")
        shown = " ".join(user.screen.split())
        await user.press("end")
        shown += " ".join(user.screen.split())
    assert [key for key, (_, words) in DEPARTURES.items() if words not in shown] == []


@pytest.mark.parametrize("key", ["enter", "escape"])
async def test_each_page_returns_to_the_summary_with_the_answers_unharmed(key):
    async with wizard(StubBackend(two_spares()), saved=unusual()) as user:
        for topic in (*TOPICS[key == "enter" :], "Upkeep", "Final pass"):
            await user.picks(topic)
            assert "Summary" not in user.screen
            await user.press(key)
            await user.sees("Summary", f"> {topic}")
        # That of the EFI partition only spells out its default.
        assert user.answers == unusual().but(source=unusual().source.but(mounts={}))


async def test_other_disks_lead_back_to_the_summary_by_way_of_the_topology():
    async with wizard(StubBackend(two_spares())) as user:
        await user.opens("Disks")
        await user.press("space", "down", "space", "enter")
        await user.picks("raidz1")
        await user.sees("> Disks", "raidz1, which survives 1 failed disk")


async def test_without_its_disk_there_is_no_way_back_to_the_summary():
    backend = StubBackend(debian())
    async with wizard(backend) as user:
        await user.opens("Disks")
        backend.machine = debian(disk("/dev/sdc"))
        await user.press("r")
        await user.sees("/dev/sdc")
        await user.press("escape")
        await user.accepts("There is no disk /dev/sdb")
        await user.sees("Disks sdc:")


async def test_saved_answers_pass_no_question_and_no_blocker():
    backend = StubBackend(server())
    answers = saved(pool={"encryption": "native", "arc_max": "1M"})
    async with wizard(backend, saved=answers) as user:
        await user.accepts("Stop: ZFS would ignore an ARC limit")
        await user.picks("Yes, I can type")
        await user.types_ahead("tangerine\rtangerine\r")
        await user.picks("Go on")
        await user.accepts("Missing packages")
        await user.sees("entries to copy", "It cannot begin until")
        await user.types("erase sdb")
        await user.sees("It cannot begin. ZFS would ignore")
        await user.press("escape")
        await user.sees("Summary")
    assert backend.plan is None


@pytest.mark.parametrize(
    ("line", "quiesce"), [("", "switch"), ('quiesce = "services"', "services")]
)
async def test_a_file_takes_the_switch_unless_it_says_otherwise(tmp_path, line, quiesce):
    path = tmp_path / "answers.toml"
    path.write_text(f'version = 1\n[target]\ndisks = ["/dev/sdb"]\n[run]\n{line}\n')
    backend = StubBackend(debian(workloads={"/var/lib/postgresql": "PostgreSQL"}))
    async with wizard(backend, saved=load_answers(str(path))) as user:
        await user.accepts("Continue with")
        await user.confirms("erase sdb")
        await user.sees(PREPARED if quiesce == "switch" else "What to do next")
    assert (backend.plan.job.origin.run.quiesce, user.answers.datasets.add) == (quiesce, ())


async def test_a_saved_disk_that_is_missing_is_chosen_again():
    answers = saved(target={"disks": ["/dev/[gone]"]}, pool={"name": "tank", "ashift": 13})
    async with wizard(StubBackend(debian()), saved=answers) as user:
        await user.accepts("There is no disk /dev/[gone].")
        await user.sees("Disks sdb:", "tank and bpool")
        assert user.answers.pool.ashift == 13


async def test_a_no_to_packages_is_remembered():
    async with wizard(StubBackend(server()), saved=saved()) as user:
        await user.picks("Packages")
        await user.picks("Do not install anything")
        await user.accepts("Packages none may be installed")
        await user.sees("> Do not install anything")


async def test_saved_answers_do_not_hide_a_run():
    async with wizard(prepared(), saved=saved()) as user:
        await user.sees("> Switch now", "The saved answers are used if")


async def test_a_saved_system_is_opened_from_a_rescue_shell():
    backend = RescueBackend()
    backend.partly_in_luks = True
    source = {"root": SYSTEM.root, "subvolume": SYSTEM.subvolume, "exclude": ["/srv/old"]}
    async with wizard(backend, saved=saved(source=source)) as user:
        await user.sees(LOCKED)
        await user.types(OLD_SECRET)
        await user.accepts("Nothing stands in the way")
        await user.sees(f"from {SYSTEM.root}", "subvolume @rootfs", "Left out /srv/old")
        assert user.answers.run.quiesce == "services"


async def test_answers_that_were_saved_for_another_system_are_not_passed_off_as_taken():
    async with wizard(RescueBackend(), saved=saved(source={"exclude": ["/srv/old"]})) as user:
        await user.accepts_until("Summary")
        await user.sees("saved for another system", "Left out nothing")


def test_the_option_opens_the_summary_and_a_bad_file_is_named(tmp_path):
    path = tmp_path / "answers.toml"
    argv = ["-m", "zinstall", "--machine", "plain-bios", "--config", str(path)]
    path.write_text('version = 1\n[target]\ndisk = ["/dev/sdb"]\n')
    told, status = pexpect.run(" ".join([sys.executable, *argv]), withexitstatus=True, timeout=90)
    assert (b"the nearest is target.disks" in told, status) == (True, 2)
    path.write_text(
        'version = 1\n[target]\ndisks = ["/dev/disk/by-id/virtio-NEW"]\n[pool]\nname = "tank"'
    )
    with pexpect.spawn(sys.executable, argv, env={"TERM": "linux"}, timeout=90) as child:
        child.expect("tank and bpool")


def test_before_a_command_the_option_is_a_usage_error():
    result = CliRunner().invoke(cli, ["--config", "answers.toml", "status"])
    assert (result.exit_code, "--config is for the wizard" in result.output) == (2, True)


async def test_the_review_of_a_mirror_is_short_and_its_commands_are_one_key_away():
    async with wizard(StubBackend(two_spares())) as user:
        await user.accepts("Convert this system")
        await user.press("space", "down", "space")
        await user.accepts_until("Review")
        await user.press(*["pagedown"] * 3)
        await user.sees("that will differ in the copy", "entries to copy", "Expected downtime")
        await user.press("f3")
        await user.scrolls_to("$ zpool create")
        await user.press("end")
        await user.sees("Filesystems", "copied /")
        await user.press("escape")
        await user.sees("To begin")


async def test_the_mounts_of_many_containers_are_counted():
    places = [f"/var/lib/docker/overlay2/{n:064}/merged" for n in range(15)]
    machine = debian(
        mounts=[mount(place, "overlay", "overlay") for place in places],
    )
    excluded = [f"/srv/{n}" for n in range(40)]
    async with wizard(StubBackend(machine), saved=saved(source={"exclude": excluded})) as user:
        await user.sees("/srv/2 and 37 more")
        await user.opens("Filesystems")
        await user.sees("are on no disk", "and 14 more")
        await user.accepts_until("Review")
        await user.scrolls_to("F3 shows 35 more")


async def test_the_erase_cannot_be_confirmed_before_the_scan_has_ended():
    backend, ended = StubBackend(debian()), asyncio.Event()
    scan = backend.survey

    async def slow(plan, report):
        await ended.wait()
        return await scan(plan, report)

    backend.survey = slow
    async with wizard(backend) as user:
        await user.accepts(*TO_THE_REVIEW)
        await user.types_ahead("erase sdb\r")
        await user.sees("Nothing was erased", "once the scan has ended")
        ended.set()
        await user.sees(
            "7 entries to copy, needing up to",
            "The pool holds",
            'one reboot, and about 5 s for the last changes. To begin, type "erase sdb"',
        )
        assert backend.plan is None
        await user.press("enter")
        await user.sees(PREPARED)
