"""Options that do not go together are refused before any program runs."""

import os

import click
import pytest
from click.testing import CliRunner

from zinstall.cli import cli
from zinstall.cli.restore import restore
from zinstall.model.errors import BadInput
from zinstall.system.host import Host

FAR = "me@nas.invalid:tank/b"


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(Host, "path", lambda _, absolute: tmp_path / absolute.lstrip("/"))
    monkeypatch.setattr("zinstall.system.runner._start", lambda words, **_: pytest.fail(str(words)))

    def run(line):
        error = CliRunner().invoke(cli, line.split(), standalone_mode=False).exception
        assert isinstance(error, BadInput | click.UsageError), repr(error)
        return error.format_message() if isinstance(error, click.UsageError) else str(error)

    return run


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("backup --erase A", "--erase needs"),
        ("backup A --erase B", "--erase names B"),
        (f"backup {FAR} --erase A", "takes no --erase"),
        ("backup A --forget B", "--forget goes with neither"),
        ("backup --keep-days 0", "need a DISK or an address"),
        ("backup --bwlimit 0", "need a DISK or an address"),
        ("backup --allow-unencrypted", "--allow-unencrypted"),
        ("backup A --keep-weeks -1", "--keep-weeks"),
        (f"backup {FAR} --bwlimit fast", "--bwlimit takes"),
        ("backup A --include /srv --exclude /srv/", "both included and excluded"),
        ("backup --schedule yearly", "hourly"),
        (f"backup {FAR} --schedule daily", "stands alone"),
        ("backup --schedule off --due", "stands alone"),
        ("backup --schedule daily --dry-run", "stands alone"),
        ("backup --due --forget A", "stands alone"),
        ("backup A --port 22", "go with USER@HOST:DATASET"),
        (f"backup {FAR} --port 0", "--port"),
        (f"backup {FAR} --identity absent", "does not exist"),
        ("backup me@nas.invalid:/srv/b", "not a dataset's name"),
        ("restore --to A B", "Missing argument"),
        ("restore S --erase A", "same disks"),
        ("restore S --to A B --erase A", "same disks"),
        ("restore S --to A --erase A B", "same disks"),
        ("restore S --to A B", "Add --erase A B."),
        ("restore S --to A B --erase B A --port 22", "go with USER@HOST:DATASET"),
        ("restore S --to A B --topology stripe", "--topology"),
        ("restore me@-v:tank", "not a host's name"),
        ("fetch S", "Missing argument"),
        (f"fetch {FAR} etc/fstab", "where the file lay"),
        ("fetch S /etc/fstab --port 22", "go with USER@HOST:DATASET"),
        ("health --notify --test", "do not go together"),
        ("health --notify --json", "do not go together"),
        ("health --test --json", "do not go together"),
    ],
)
def test_a_bad_command_line_names_its_cause(refusal, line, cause):
    assert cause in refusal(line)


@pytest.mark.parametrize(
    "line",
    [
        "S --to A B --erase A B --snapshot N",
        "S --to A --to B --erase A --erase B --snapshot N",
        "--erase A B --to A B --snapshot N S",
        "--snapshot N --to A B --erase A B -- S",
    ],
)
def test_a_list_of_disks_ends_at_the_next_option(line):
    given = restore.make_context("restore", line.split()).params
    assert (given["source"], given["snapshot"]) == ("S", "N")
    assert given["to"] == given["erase"] == ("A", "B")
