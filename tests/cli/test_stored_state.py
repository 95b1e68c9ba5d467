"""What the commands and the wizard say of stored files that cannot be read, and do about them."""

import json
import os
import shutil
import tarfile

import pytest

from steps.backup.records import REPLICAS
from tests.support.fakes.control import FakeBackupControl
from tests.support.piloting import wizard
from tests.unit.test_formats import FORMAT_1
from tests.workflows.test_backup import DISK, converted
from zinstall.control import health
from zinstall.control.backups import control_in_charge
from zinstall.control.bug_report.bundle import gather, write_bundle
from zinstall.control.documents import load_machine
from zinstall.engine import events
from zinstall.engine.events import EventReader
from zinstall.engine.state import read_as
from zinstall.model.errors import BadInput, Unreadable
from zinstall.model.health import HealthReport, PoolHealth
from zinstall.model.journal import Journal
from zinstall.planner.health.findings import health_findings
from zinstall.system.runner import Result

NOTE = b'{"kind": "note", "time": 1700000000, "text": "whole"}\n'


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda j: j.update(nodes=j["nodes"][:-2]), "it lacks the steps snapshot, export"),
        (lambda j: j.update(nodes=[]), "it lacks the steps prerequisites, partition"),
        (lambda j: j["nodes"].reverse(), "out of order"),
        (lambda j: j["nodes"].append(j["nodes"][0]), "doubled"),
        (lambda j: j["nodes"][1].pop("attempts"), "step partition's attempts is missing"),
        (lambda j: j["nodes"][1].update(seconds=1e30), "duration is out of range"),
        (lambda j: j.update(started=1e30), "started is out of range"),
        (lambda j: j.update(workflow="backup"), "workflow does not fit"),
        (lambda j: j.pop("version"), "version is missing"),
        (lambda j: j.pop("aborted"), "aborted is missing"),
        (lambda j: j["pool_guids"].pop("bpool"), "GUID of the pool bpool"),
        (lambda j: j["private"]["selection"].pop("exclude"), "selection.exclude is missing"),
        (lambda j: j["layout"]["disks"][0]["partitions"].pop(1), "one efi partition"),
        (lambda j: j["layout"].update(datasets=[]), "the dataset for /"),
        (lambda j: j["layout"]["datasets"][0].update(name="x"), "dataset x is in neither pool"),
        (lambda j: j["layout"].update(novel=1), "layout.novel is unknown to this zinstall"),
    ],
)
def test_an_incomplete_journal_is_damaged(tmp_path, edit, cause):
    journal = json.loads((FORMAT_1 / "journal.json").read_text())
    edit(journal)
    (tmp_path / "journal.json").write_text(json.dumps(journal))
    with pytest.raises(Unreadable, match=f"is damaged: .*{cause}"):
        read_as(Journal, tmp_path / "journal.json")


@pytest.mark.parametrize(
    "make", [os.mkfifo, os.mkdir, *(lambda p, to=to: p.symlink_to(to) for to in ("/dev/zero", "x"))]
)
async def test_something_else_in_the_journals_place_is_damage(control, make):
    control.state.create()
    make(control.state.journal_path)
    with pytest.raises(Unreadable, match=r"is damaged: it is (not a plain file|a link)"):
        await control.status()
    await control.abort(print)
    assert await control.status() is None


def test_a_machine_whose_folders_lead_nowhere_is_damaged(tmp_path):
    (tmp_path / "file").write_text('{"version": 1, "disks": [], "folders": {"/home": ""}}')
    with pytest.raises(BadInput, match="its place of the folder /home is not valid"):
        load_machine(str(tmp_path / "file"))


async def test_a_damaged_journal_is_named_though_its_copy_serves(control, capsys):
    await control.convert(until="pools")
    assert (await control.status()).warnings == ()
    control.state.journal_path.write_text("")
    damage, remedy = (await control.status()).warnings
    assert damage == f"The journal {control.state.journal_path} is damaged: it is empty."
    assert "EFI partition is used instead" in remedy
    await control.status()
    assert capsys.readouterr().err == f"warning: {damage}\nwarning: {remedy}\n"
    async with wizard(control) as user:
        await user.sees("is damaged: it is empty", "Resume the conversion")


async def test_setting_a_damaged_journal_aside_keeps_the_one_before(control):
    control.state.create()
    (control.state.folder / "previous-journal.json").write_text("whole")
    control.state.journal_path.write_text("{")
    await control.abort(print)
    kept = {path.name: path.read_text() for path in control.state.folder.iterdir()}
    assert kept == {"previous-journal.json": "whole", "damaged-journal.json": "{"}


async def test_the_spare_stands_in_for_a_copy_that_is_gone(computer, control):
    await control.convert(until="pools")
    shutil.rmtree(control.state.folder)
    computer.on_efi("zinstall/journal.json").unlink()
    assert (await control.status()).journal.node("pools").state == "done"
    computer.on_efi("zinstall/journal-spare.json").write_text("{")
    with pytest.raises(Unreadable, match=r"journal-spare.json on /dev/\S+ is damaged.*delete"):
        await control.status()


async def test_one_disks_damaged_copies_do_not_hide_anothers(computer, control):
    computer.add_disk("/dev/vdc")
    await control.convert(
        until="pools", target={"disks": ["/dev/vdb", "/dev/vdc"], "topology": "mirror"}
    )
    shutil.rmtree(control.state.folder)
    for name in ("journal.json", "journal-spare.json"):
        computer.on_efi(f"zinstall/{name}").write_text("{")
    status = await control.status()
    assert (status.state, "is damaged" in status.warnings[0]) == ("paused", True)


async def test_an_efi_partition_that_cannot_be_mounted_is_not_taken_for_no_run(computer, control):
    await control.convert(until="pools")
    shutil.rmtree(control.state.folder)
    computer.on_command = lambda words: Result(32, err="bad") if words[0] == "mount" else None
    with pytest.raises(Unreadable, match="may hold a journal, but cannot be mounted"):
        await control.status()


@pytest.mark.parametrize("content", ["{", "{}"])
async def test_a_damaged_private_part_never_costs_the_exclusions(computer, control, content):
    await control.convert(until="copy", source={"exclude": ["/home/owner/scratch"]})
    shutil.rmtree(control.state.folder)
    computer.copy_of("var/lib/zinstall/private.json").write_text(content)
    assert (await control.go_on()).question.key == "exclusions-lost"
    assert "private.json in the new pool is damaged" in control.state.events_path.read_text()
    assert not computer.copy_of("home/owner/scratch").exists()


async def test_a_damaged_backup_journal_is_named_and_stops_no_backup(computer, control):
    _, backups = await converted(computer)
    await backups.back_up(DISK)
    backups.state.journal_path.write_text("{")
    in_charge = await control_in_charge(control)
    with pytest.raises(Unreadable, match="Whether the last backup finished is not known"):
        await in_charge.status()
    assert (await backups.back_up(DISK)).outcome == "done"
    assert await control_in_charge(control) is control
    backups.state.journal_path.write_text("{")
    await (await control_in_charge(control)).abort(print)
    assert (await backups.status(), (await control.status()).state) == (None, "finished")


async def test_the_wizard_offers_no_new_run_over_a_damaged_journal(control):
    control.state.create()
    control.state.journal_path.write_text("{")
    async with wizard(control) as user:
        await user.sees("is not known", "is damaged", "zinstall abort")
        assert "Convert" not in user.screen


async def test_the_wizard_offers_no_backup_without_the_list_of_disks(computer, control):
    await converted(computer)
    computer.host.path(REPLICAS).parent.mkdir()
    computer.host.path(REPLICAS).write_text('{"version": 1}')
    async with wizard(control, backups=FakeBackupControl(computer)) as user:
        await user.sees("Attach a disk", "list of backup disks")
        assert "Back up to" not in user.screen


async def test_health_needs_attention_without_the_list_of_disks(computer, monkeypatch):
    async def probe_health(host):
        return HealthReport(time=0, pools=(PoolHealth.model_construct(**own),))

    own = {"made_by_zinstall": True, "holds_system": True}
    monkeypatch.setattr(health, "probe_health", probe_health)
    assert (await health.check_health(computer.host)).backups == ()
    computer.host.path(REPLICAS).parent.mkdir(parents=True)
    computer.host.path(REPLICAS).write_text('{"version": 1, "disks": [')
    report = await health.check_health(computer.host)
    (finding,) = (f for f in health_findings(report.but(pools=())) if "backup" in f.code)
    assert (report.backups, finding.level) == (None, "warning")
    assert "disks.json is damaged: it is not whole JSON. Put it back" in str(finding)


def texts_of(path, content, is_being_written=False):
    path.write_bytes(content)
    return [event.text for event in EventReader(path).whole_log(is_being_written)]


def test_a_log_says_what_it_cannot_show(tmp_path):
    path, exit_line = tmp_path / "log", b'{"kind": "exit", "argv": ["true"], "status": 0}\n'
    first, gap, last, end = texts_of(path, NOTE + exit_line + b"\0\xff\n" + NOTE + NOTE[:20])
    assert (first, last) == ("whole", "whole")
    assert "2 lines are left out. The first: its seconds is missing." in gap
    assert "its last 20 B are left out" in end
    assert texts_of(path, NOTE + NOTE[:20], is_being_written=True) == ["whole"]


def test_a_file_that_is_no_log_is_given_up(tmp_path, monkeypatch):
    gap, end = texts_of(tmp_path / "log", b"x\n" * 1_000_000)
    assert ("10,000 lines are left out" in gap, "its last 1.9 MiB" in end) == (True, True)
    monkeypatch.setattr(events, "MAX_LINE_BYTES", 100)
    assert texts_of(tmp_path / "log", b"x" * 1000 + b"\n" + NOTE)[1:] == ["whole"]
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(Unreadable, match="not a plain file"):
        list(EventReader(tmp_path / "pipe").new_events())


async def test_a_bundle_is_made_of_whatever_is_left(control, tmp_path, monkeypatch):
    control.state.create()
    control.state.journal_path.write_text('{"version": 2}')
    control.state.events_path.write_bytes(NOTE * 50 + b'{"kind": "exit"}\n')
    monkeypatch.setattr(events, "RECENT_BYTES", 4 * len(NOTE))
    write_bundle(await gather(control), tmp_path / "bundle")
    with tarfile.open(tmp_path / "bundle") as archive:
        about, log = (
            archive.extractfile(f"zinstall-report/{name}.txt").read() for name in ("about", "log")
        )
    assert b"newer zinstall" in about
    assert (log.count(b"whole"), log.count(b"is damaged here")) == (3, 1)
