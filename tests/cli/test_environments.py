"""The exit statuses and JSON of the commands for saved states, on a pretend system."""

import asyncio
import json

import pytest
from click.testing import CliRunner

from tests.support.fakes.computer import KERNEL
from tests.support.fakes.environments import ROOTS, upgraded
from zinstall.cli import cli
from zinstall.control.runs import RunControl
from zinstall.model.errors import UserError

THESIS = "/home/owner/thesis.txt"


@pytest.fixture
def run(on_zfs, monkeypatch):
    monkeypatch.setattr("zinstall.control.environments.RunControl", lambda: RunControl(on_zfs.host))
    asyncio.run(upgraded(on_zfs))

    def run(line, expect=0, typed=None):
        try:
            result = CliRunner().invoke(cli, line.split(), typed, catch_exceptions=False)
            status, output = result.exit_code, result.output
        except UserError as error:
            status, output = error.exit_status, str(error)
        assert status == expect, output
        return json.loads(output) if "--json" in line and not status else " ".join(output.split())

    return run


def test_the_list_says_what_each_state_is(run):
    assert run("snapshot mine --keep --json")["kept"]
    states = run("snapshots --json")
    assert [(s["name"], s["why"], s["kernel"], s["running"], s["kept"]) for s in states] == [
        ("debian", "", "7.0.1-amd64", True, False),
        ("good", "by hand", KERNEL, False, False),
        ("mine", "by hand", "7.0.1-amd64", False, True),
    ]
    assert all(state["created"] and state["size"] for state in states)
    assert "boot environment [running, default]" in run("snapshots")


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("snapshot a/b", 2, "letters, digits"),
        ("snapshot apt-1", 2, "automatic snapshots"),
        ("snapshots --json diff good", 2, "Put it at the end"),
        ("snapshots keep absent", 2, "no saved state absent"),
        ("snapshots destroy good", 2, "Add --yes"),
        ("snapshots destroy debian --yes", 3, "is running"),
        ("rollback absent --yes", 2, "no saved state absent"),
        ("rollback good", 2, "Add --yes"),
        ("rollback good --json", 2, "Add --yes"),
        ("rollback good --dry-run", 0, "These packages differ there: bash, vim"),
        (f"versions {THESIS} --to /copy", 2, "goes with --restore"),
        (f"versions {THESIS}", 0, "No snapshot holds"),
    ],
)
def test_what_changes_nothing_says_why(on_zfs, run, line, status, words):
    assert words in run(line, status)
    assert (on_zfs.below(ROOTS), on_zfs.start.start) == (["debian", "debian@good"], "debian")


def test_a_rollback_warns_of_data_and_needs_its_phrase(on_zfs, run, monkeypatch):
    monkeypatch.setattr("zinstall.cli.console.confirmation.can_ask", lambda _: True)
    on_zfs.write({"/var/lib/mysql/ibdata1": ""})
    assert "Not confirmed" in run("rollback good", 3, "yes\n")
    assert on_zfs.start.start == "debian"
    asked, _, done = run("rollback good", typed="roll back\n").partition("To go ahead")
    assert "Caution: /var/lib/mysql" in asked
    assert "`zinstall rollback debian` returns" in done
    assert on_zfs.start.start == "debian-good"


def test_a_rollback_as_json_says_whether_it_was_done(on_zfs, run):
    planned = run("rollback good --once --dry-run --json")
    assert (planned["becomes"], planned["done"], on_zfs.start.once) == ("debian-good", False, "")
    assert run("rollback good --once --yes --json") == planned | {"done": True}
    assert (on_zfs.start.start, on_zfs.start.once) == ("debian", "debian-good")


def test_a_state_is_compared_and_destroyed(on_zfs, run):
    assert "M bash 5.2 -> 5.3 + vim 9" in run("snapshots diff good")
    assert {"change": "changed", "path": "/etc/issue"} in run("snapshots diff good --json")["files"]
    run("snapshots destroy good --yes")
    assert on_zfs.below(ROOTS) == ["debian"]


def test_a_version_is_listed_and_restored_once(run):
    assert [version["snapshot"] for version in run("versions /etc/issue --json")] == ["good"]
    assert run("versions /etc/issue --restore good --json") == {"restored": "/etc/issue.good"}
    assert "nothing is overwritten" in run("versions /etc/issue --restore good", 3)


def test_the_list_says_when_apt_takes_none(run):
    run("snapshots disable")
    assert "None is taken before apt" in run("snapshots")
    run("snapshots enable")
    assert "None is taken before apt" not in run("snapshots")


def test_another_system_is_refused(on_zfs, run):
    on_zfs.mounts["/"] = "tank/root"
    on_zfs.publish()
    for line in ("snapshot", "snapshots", "snapshots enable", "rollback good --yes"):
        assert "not a system that zinstall has put on ZFS" in run(line, 3)
