"""The consents for a disk that is changed but not erased, and its plan. No disk is reached."""

import json
import os

import pytest
from click.testing import CliRunner

from tests.support.one_disk import default_layout
from zinstall.cli import cli
from zinstall.engine.formats import encode

DISK, OTHER = "/dev/disk/by-id/no-such-disk", "/dev/disk/by-id/nor-this-one"
THIRD, FOURTH = f"{DISK}-part3", f"{DISK}-part4"
SHRINK, NAMED = 'space = "shrink"', f'partitions = ["{THIRD}", "{FOURTH}"]'
ACCEPTED = "This needs root."


@pytest.fixture
def answers(tmp_path):
    def write(more, disk=DISK):
        (tmp_path / "answers.toml").write_text(f'version = 1\n[target]\ndisks = ["{disk}"]\n{more}')
        return str(tmp_path / "answers.toml")

    return write


@pytest.fixture
def outcome(monkeypatch):
    """Without root, a command that is content with its consents gets no further."""
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    return lambda *words: str(CliRunner().invoke(cli, words).exception)


@pytest.mark.parametrize(
    ("target", "flags", "message"),
    [
        (SHRINK, f"--change {DISK}", ACCEPTED),
        ('space = "free"', f"--change {DISK}", ACCEPTED),
        (SHRINK, "", "--change is missing"),
        (SHRINK, f"--erase {DISK}", "--change is missing"),
        (SHRINK, f"--change {OTHER}", f"--change names {OTHER}, but target.disks is {DISK}"),
        (SHRINK, f"--change {DISK} --erase {DISK}", "but target.partitions is empty"),
        (NAMED, f"--change {DISK} --erase {FOURTH} --erase {THIRD}", ACCEPTED),
        (NAMED, f"--change {DISK}", "--erase is missing"),
        (NAMED, f"--change {DISK} --erase {THIRD}", f"--erase names {THIRD}, but"),
        (NAMED, f"--change {DISK} --erase {DISK}", f"--erase names {DISK}, but"),
        (NAMED, f"--erase {THIRD} --erase {FOURTH}", "--change is missing"),
        ("", f"--change {DISK}", "the whole disk is erased"),
        ("", f"--change {DISK} --erase {DISK}", "the whole disk is erased"),
    ],
)
def test_convert_takes_the_consent_that_fits_its_answers(answers, outcome, target, flags, message):
    assert message in outcome("convert", "--config", answers(target), *flags.split())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (f"--erase {DISK}", ACCEPTED),
        (f"{DISK} --dry-run", ACCEPTED),
        ("", "Name the old system's disk"),
        (DISK, f"Add --erase {DISK}"),
        (f"{DISK} --erase {OTHER}", f"--erase names {OTHER}, but the disk to reclaim is {DISK}"),
    ],
)
def test_reclaim_takes_its_disk_by_name(outcome, flags, message):
    assert message in outcome("reclaim", *flags.split())


def test_the_plan_draws_the_disk_and_erases_none_of_it(zinstall, answers, tmp_path):
    (tmp_path / "machine.json").write_bytes(encode(default_layout()))
    words = "plan", "--config", answers(SHRINK, "/dev/sda"), "--machine", tmp_path / "machine.json"
    output = zinstall(*words)
    assert "converted | EFI | ext4 49.2 GiB | EFI |bpool| swap|    rpool    | swap|" in output
    assert not any(text in output for text in ("Erases /dev/sda", "sgdisk", "--all /dev/sda"))
    plan = json.loads(zinstall(*words, "--json"))
    assert [picture["title"] for picture in plan["pictures"]] == ["now", "converted", "reclaimed"]
    assert plan["layout"]["room"]["shrink"]["mount"] == "/"
