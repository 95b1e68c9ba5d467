"""What the first release's manual promised to programs. Add to these lists; never take away."""

import asyncio
import dataclasses
import json
import os
from unittest.mock import AsyncMock

import pytest
from click.testing import CliRunner

from tests.support import FIXTURES
from tests.support.fakes.bystander import Bystander
from tests.support.fakes.computer import write_files
from tests.workflows.test_recovery import AT, recovery_control_on
from zinstall.cli import cli
from zinstall.control.documents import answers_keys
from zinstall.control.first_boot import FirstBootControl
from zinstall.model.backup import BackupSummary
from zinstall.model.event import Event
from zinstall.model.finding import Finding
from zinstall.model.health import PoolHealth
from zinstall.model.progress import Progress
from zinstall.model.recovery import SystemSnapshot
from zinstall.model.rehearsal import RehearsalResult
from zinstall.model.speed import Figure, Measurement
from zinstall.model.systems import Discovery, InstalledSystem
from zinstall.model.transfer import Difference

RUNNING = "--until --passphrase-file --source-passphrase-file --json"
ERASING = "--erase --erase-other-systems --install-missing --dry-run --passphrase-file --json"
FLAGS = {
    "": "--dry-run --machine --version",
    "disks": "--root --subvolume --source-passphrase-file --machine --json",
    "systems": "--source-passphrase-file --json",
    "inspect": "--json",
    "probe": "--root --subvolume --source-passphrase-file --json",
    "plan": "--config --scan --source-passphrase-file --machine --json",
    "convert": f"--config --erase --install-missing {RUNNING}",
    "status": "--backup --json",
    "log": "--follow -f --full --bundle --backup --json",
    "resume": f"--answer --exclude {RUNNING}",
    "sync": f"--overwrite-booted {RUNNING}",
    "start-services": "",
    "abort": "--wipe --even-if-booted",
    "attach": ERASING,
    "rehearse": "--firmware --sector-size --timeout --passphrase-file --json",
    "trial": "--reboot",
    "commit": "--force --json",
    "health": "--json",
    "backup": f"--forget {ERASING}",
    "bench": "--quick --show --install-missing --json",
    "recover browse": "--at --json",
    "recover list": "--passphrase-file --json",
    "recover mount": "--at --write --force --root --boot-pool --key-file --rewind --accept-loss "
    "--passphrase-file --json",
    "recover release": "--forget --passphrase-file --json",
    "recover repair": "--check --boots-here --boots-elsewhere --yes --json",
    "recover rollback": "--dry-run --yes --json",
    "recover shell": "",
    "recover snapshots": "--json",
    "copy": "--delete --workers --bandwidth-limit --low-priority --json",
    "verify": "--content --workers --json",
}
ANSWERS = {
    "source": "root subvolume exclude mounts containers",
    "target": "disks topology erase_other_systems",
    "pool": "name boot_name ashift compression encryption console_access arc_max",
    "swap": "kind size",
    "datasets": "drop add tune",
    "datasets.tune.PATH": "recordsize compression quota snapshots",
    "prerequisites": "install",
    "run": "quiesce keep_running writers verify restart_services workers bandwidth_limit",
    "upkeep": "scrub mail snapshots",
}
# The commands print these whole.
RECORDS = {
    BackupSummary: "pool disk last_backup",
    Difference: "path what",
    Discovery: "systems locked problems",
    Event: "kind outcome",
    Figure: "block jobs fsync read write read_iops write_iops",
    Finding: "level code message advice",
    InstalledSystem: "root subvolume device filesystem size name hostname",
    Measurement: "time folder filesystem source size seconds figures",
    PoolHealth: "name state scan errors rows used available latest_snapshot",
    Progress: "activity done total files speed",
    RehearsalResult: "passed cause console seconds accelerated",
    SystemSnapshot: "name created datasets can_roll_back why_not",
}


def lacking(found, promised):
    return [name for name in promised.split() if name not in found]


def printed(*words):
    """The last JSON document."""
    result = CliRunner().invoke(cli, [*map(str, words), "--json"], catch_exceptions=False)
    return json.loads(result.stdout[max(result.stdout.rfind("\n{"), 0) :])


@pytest.mark.parametrize("name", FLAGS)
def test_commands_and_flags(name):
    command = cli
    for word in name.split():
        command = command.get_command(None, word)
    flags = [flag for param in command.params for flag in param.opts + param.secondary_opts]
    assert lacking(flags, FLAGS[name]) == []


def test_answers_keys():
    keys = (f"{table}.{key}" for table, keys in ANSWERS.items() for key in keys.split())
    assert lacking([*answers_keys()], " ".join(["version", *keys])) == []


@pytest.mark.parametrize("kind", RECORDS)
def test_json_of_records(kind):
    if dataclasses.is_dataclass(kind):
        dumped = [field.name for field in dataclasses.fields(kind)]
    else:
        dumped = [name for name, field in kind.model_fields.items() if not field.exclude]
        dumped += kind.model_computed_fields
    assert lacking(dumped, RECORDS[kind]) == []


def test_json_of_disks():
    keys = "path stable_path model serial size bus health ashift contents eligible reasons"
    assert lacking(printed("disks", "--machine", "plain-bios")[0], keys) == []
    keys = "ashift confidence reason evidence logical_sector physical_sector health health_notes"
    report = printed("inspect", FIXTURES / "smartctl/ata.txt")
    assert lacking(report, f"{keys} model serial size") == []


def released_fields(name):
    return json.loads(
        (FIXTURES / f"format-1/at-every-node/{name}.jsonl").read_text().split("\n")[0]
    )


def test_json_of_a_plan(tmp_path):
    disk = next(d["path"] for d in printed("disks", "--machine", "plain-bios") if d["eligible"])
    (tmp_path / "answers").write_text(f'version = 1\ntarget.disks = ["{disk}"]')
    plan = printed("plan", "--machine", "plain-bios", "--config", tmp_path / "answers")
    assert lacking(plan, "findings selection ashift layout stages survey") == []
    assert lacking(plan["layout"], " ".join(released_fields("convert")["layout"])) == []
    assert lacking(plan["stages"][0], "node commands") == []
    commands = [command for stage in plan["stages"] for command in stage["commands"]]
    assert lacking(commands[0], "argv root wants_passphrase") == []


def test_json_of_a_copy(scratch, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(scratch / "cache"))
    (source := scratch / "source").mkdir()
    end = printed("copy", source, scratch / "target")
    assert lacking(end, "kind outcome files bytes problems vanished skipped_mounts") == []
    verdict = printed("verify", source, scratch / "target")
    assert lacking(verdict, "entries difference_count differences skipped_mounts") == []


def test_json_of_problems_and_differences(scratch, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(scratch / "cache"))
    write_files(scratch, {"source/clash": "a file", "target/clash/inner": "in a folder"})
    sides = scratch / "source", scratch / "target"
    for found in (printed("copy", *sides)["problems"], printed("verify", *sides)["differences"]):
        assert "clash" in [each["path"] for each in found]
        assert lacking(found[0], RECORDS[Difference]) == []


def test_json_of_progress(scratch, control, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(scratch / "cache"))
    words = ["copy", str(control.computer.source), str(scratch / "target"), "--json"]
    of_a_copy = CliRunner().invoke(cli, words, catch_exceptions=False).stdout
    asyncio.run(control.convert(until="copy"))
    for lines in (of_a_copy, control.state.events_path.read_text()):
        events = map(json.loads, lines.splitlines())
        reports = [event["progress"] for event in events if event["kind"] == "progress"]
        assert lacking(set().union(*reports), RECORDS[Progress]) == []


def test_json_of_a_run_and_its_system(computer, control, monkeypatch):
    for module in ("control.runs", "control.bench", "cli.health"):
        monkeypatch.setattr(f"zinstall.{module}.Host", lambda: computer.host)
    asyncio.run(control.convert(until="pools"))
    fields = " ".join(released_fields("convert"))
    assert lacking(printed("status"), f"state node services_stopped {fields}") == []
    assert lacking(printed("health"), "needs_attention findings pools disks backups") == []
    assert printed("backup")["backups"] == []
    monkeypatch.setattr(FirstBootControl, "check_new_system", AsyncMock(return_value=[]))
    monkeypatch.setattr(FirstBootControl, "make_default", AsyncMock(return_value=""))
    assert lacking(printed("commit"), "committed message findings") == []


def test_json_of_a_recovery(scratch, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    control = recovery_control_on(Bystander(scratch))
    monkeypatch.setattr("zinstall.cli.recover.recovery_control_with", lambda _: control)
    scan = printed("recover", "list")
    assert lacking(scan, "pools locked imported problems open") == []
    keys = "name guid state rows disks last_use used_elsewhere boot_pool findings"
    assert lacking(scan["pools"][0], keys) == []
    end = printed("recover", "mount", "rpool", "--at", AT)
    assert lacking(end, "kind outcome mounted findings locked") == []
