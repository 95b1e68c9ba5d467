"""The commands, run as the real program. None of these reaches a disk."""

import json
import os

import pytest
from click.testing import CliRunner

from tests.support.machines import debian
from tests.support.samples.smartctl import SAMPLES
from zinstall.cli import cli
from zinstall.engine.formats import encode
from zinstall.model.errors import Refused

NO_DISK = "/dev/disk/by-id/no-such-disk"


@pytest.fixture
def machine(tmp_path):
    (tmp_path / "machine.json").write_bytes(encode(debian()))
    return tmp_path / "machine.json"


@pytest.fixture
def answers(tmp_path):
    def write(disk, more=""):
        (tmp_path / "answers.toml").write_text(f'version = 1\n[target]\ndisks = ["{disk}"]\n{more}')
        return tmp_path / "answers.toml"

    return write


def test_plan_shows_findings_layout_and_commands(zinstall, machine, answers):
    output = zinstall("plan", "--config", answers("/dev/sdb"), "--machine", machine)
    for expected in (
        "Erases /dev/sdb",
        "rpool/var/log",
        "skipped /proc",
        "sgdisk --zap-all /dev/sdb",
    ):
        assert expected in output
    refused = json.loads(
        zinstall("plan", "--config", answers("/dev/sda"), "--machine", machine, "--json", expect=3)
    )
    assert (refused["findings"][0]["code"], refused["layout"]) == ("disk-unusable", None)


def test_disks_says_why(zinstall, machine):
    rows = json.loads(zinstall("disks", "--machine", machine, "--json"))
    assert [(row["path"], row["eligible"], row["reasons"]) for row in rows] == [
        ("/dev/sda", False, ["holds the running system"]),
        ("/dev/sdb", True, []),
    ]


def test_a_probe_of_this_machine_reads_back(zinstall, tmp_path, answers):
    (tmp_path / "probed.json").write_text(zinstall("probe"))
    assert "blocker" in zinstall(
        "plan", "--config", answers(NO_DISK), "--machine", tmp_path / "probed.json", expect=3
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "--erase is missing"),
        (("--erase", "/dev/null"), "--erase names /dev/null"),
        (("--erase", NO_DISK, "--erase", NO_DISK), "once"),
        (("--erase", NO_DISK, "--until", "never"), "--until"),
        (("--erase", NO_DISK, "--passphrase-file", "/dev/null"), "pool.encryption"),
    ],
)
def test_convert_rejects_bad_usage(zinstall, answers, arguments, message):
    config = answers(NO_DISK, '[pool]\nencryption = "none"')
    assert message in zinstall("convert", "--config", config, *arguments, expect=2)


@pytest.mark.parametrize(
    "name", ["convert", "resume", "sync", "abort", "status", "log", "start-services"]
)
def test_changing_commands_need_root(answers, monkeypatch, name):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    options = ["--config", str(answers(NO_DISK)), "--erase", NO_DISK] if name == "convert" else []
    error = CliRunner().invoke(cli, [name, *options]).exception
    assert (type(error), str(error)) == (Refused, "This needs root. Run it with sudo.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "needs a terminal"),
        (("--dry-run", "convert"), "zinstall plan"),
        (("--machine", "/etc/passwd"), "not the output of `zinstall probe`"),
        (("plan", "--config", "/nowhere"), "No such file"),
        (("plan", "--config", "/dev/zero"), "over the limit"),
        (("inspect", "/"), "Is a directory"),
        (("inspect", "/etc/passwd"), "smartctl"),
    ],
)
def test_bad_input_gets_one_message(zinstall, arguments, message):
    assert message in zinstall(*arguments, expect=2)


def test_inspect_reads_a_paste_in_an_ascii_locale(zinstall):
    paste = (
        "Device Model: Disqu\u00e9\r\nUser Capacity: 4.000.787.030.016 bytes [4,00 TB]\r\n"
        "Sector Sizes: 512 bytes logical, 4096 bytes physical\r\n"
    )
    assert "ashift: 12" in zinstall(
        "inspect", "-", stdin=paste.encode("utf-16"), PYTHONIOENCODING="ascii"
    )


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_inspect_reads_every_sample(sample, tmp_path):
    (tmp_path / "disk.json").write_text(sample.text)
    result = CliRunner().invoke(cli, ["inspect", str(tmp_path / "disk.json"), "--json"])
    found, sectors = json.loads(result.output), [sample.logical_sector, sample.physical_sector]
    assert [found["ashift"], found["logical_sector"], found["physical_sector"]] == [12, *sectors]
    assert found["health"] == sample.health
    assert ("assumed" in found["reason"]) == (sectors == [None, None])


def test_copy_then_verify(zinstall, scratch):
    source, target = scratch / "host:-from \udcff", scratch / "new/to"
    source.mkdir()
    (source / "line\nbreak").write_text("one")
    assert "Copied 1 new or changed file, 3 B." in zinstall("copy", source, target)
    assert "no differences" in zinstall("verify", source, target, "--content")
    (target / "extra\x1b").touch()
    assert "extra\\x1b: only in the target" in zinstall("verify", source, target, expect=1)
    report = json.loads(zinstall("verify", source, target, "--json", expect=1))
    assert {"path": "extra\x1b", "what": "only in the target"} in report["differences"]
    assert (
        json.loads(zinstall("copy", source, target, "--delete", "--json").splitlines()[-1])[
            "outcome"
        ]
        == "done"
    )
    zinstall("verify", source, target)


@pytest.mark.parametrize("name", ["copy", "verify"])
@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("a", "a/b", "nested"),
        ("a/b", "a", "nested"),
        ("a", "link/b", "nested"),
        ("a", "link", "same folder"),
        ("gone", "a", "does not exist"),
        ("a", "file", "not a folder"),
    ],
)
def test_folders_that_cannot_be_are_refused(tmp_path, name, source, target, message):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "link").symlink_to("a")
    (tmp_path / "file").touch()
    error = (
        CliRunner().invoke(cli, [name, str(tmp_path / source), str(tmp_path / target)]).exception
    )
    assert (error.exit_status, message in str(error)) == (2, True)


def test_copy_takes_workers_and_a_limit(zinstall, scratch):
    (scratch / "from").mkdir()
    (scratch / "from/file").write_bytes(b"x" * 300_000)
    copy = ("copy", scratch / "from", scratch / "to")
    assert "such as 20M" in zinstall(*copy, "--bandwidth-limit", "20", expect=2)
    assert "--workers" in zinstall(*copy, "--workers", "0", expect=2)
    assert not (scratch / "to").exists()
    assert "Copied 1 " in zinstall(*copy, "--workers=3", "--bandwidth-limit=9M", "--low-priority")
    assert "no differences" in zinstall("verify", *copy[1:], "--content", "--workers=3")


@pytest.mark.parametrize(
    ("command", "unneeded"),
    [
        ("copy", {"steps", "zinstall.planner.plan", "zinstall.engine"}),
        ("status", {"steps.convert.nodes", "steps.backup.nodes", "zinstall.transfer"}),
        ("recover", {"steps.convert.nodes", "steps.backup.nodes", "zinstall.transfer"}),
    ],
)
def test_a_command_loads_only_what_it_needs(zinstall, command, unneeded):
    trace = zinstall(command, "--help", PYTHONPROFILEIMPORTTIME="1")
    loaded = {line.rpartition("|")[2].strip() for line in trace.splitlines()}
    assert "zinstall.cli.console.output" in loaded
    assert loaded & {"textual", *unneeded} == set()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("switch", "--at", "tonight"), "is not a time"),
        (("switch", "--cancel", "--at", "03:00"), "does not go with"),
        (("switch", "--unlock-within", "0"), "not in the range"),
        (("commit", "--yes"), "goes with --undo"),
        (("commit", "--undo", "--force"), "goes with --undo"),
    ],
)
def test_a_switch_or_an_undo_that_makes_no_sense_is_refused(zinstall, words, cause):
    assert cause in zinstall(*words, expect=2)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ('[source]\nroot = "/dev/sda2"', "for a running system"),
        ('[run]\nquiesce = "rescue"', "rescue"),
    ],
)
def test_prepare_does_not_go_with_a_rescue(zinstall, answers, more, cause):
    assert cause in zinstall("convert", "--prepare", "--config", answers(NO_DISK, more), expect=2)
