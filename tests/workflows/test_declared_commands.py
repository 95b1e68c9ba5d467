"""The review shows every command that a node runs to change something, and no other."""

import re

import pytest

from steps.workflows import WORKFLOWS, stages_of
from tests.support import ROOT
from tests.support.fakes.control import FakeControl
from tests.support.fakes.states import SECRET
from tests.workflows.test_attaching import NEW, boot
from tests.workflows.test_backup import DISK, KEY, converted
from tests.workflows.test_mirror_conversion import convert
from tests.workflows.test_passphrase import change
from tests.workflows.test_replacing import COUNTS, replace, start
from zinstall.engine.events import EventReader
from zinstall.engine.node import dependents
from zinstall.model.layout import BOOTED_PROPERTY

__all__ = ["boot", "start"]
# They ask, open, flush or close, or write only to zinstall's own scratch folders.
CHANGES_NOTHING = re.compile(
    r"(lsblk|blkid|udevadm|mount|umount|sync|blockdev|dpkg-query|modinfo|findmnt"
    r"|systemd-inhibit|systemd-escape|grub-fstest|sh -n|grub-install --help|wipefs --noheadings"
    r"|zfs (list|get|diff|mount|load-key|send -nP)|zpool (list|get|status|version|sync|wait)"
    r"|cryptsetup (close|open --test-passphrase)|btrfs filesystem (show|sync)"
    r"|systemctl (list-units|is-active|show|daemon-reload|reset-failed)|loginctl"
    r"|rm -rf --one-file-system \S+/zinstall-\w+|env \S+ unmkinitramfs"
    r"|apt-cache|apt-get (-o \S+ )*indextargets"
    r"|env \S+ apt-get (download|install .*--simulate))\b.*"
)
PLACEHOLDER = re.compile(r"[A-Z]{3}[A-Z_]*|(?<=/dev/md)N")


def is_instance(words, shown):
    """A placeholder can stand for several words."""
    if words[0] == "rsync":  # Its options suit each share of the files.
        return shown.argv[:2] == words[:2]
    literals = PLACEHOLDER.split(" ".join(shown.words).replace("[/DATASET]", "PATH"))
    return bool(re.fullmatch(".*".join(map(re.escape, literals)), " ".join(words)))


def changes_by_node(control):
    found = {}
    for event in EventReader(control.state.events_path).new_events():
        if event.kind == "exit":
            argv = event.argv[2:] if event.argv[0] == "chroot" else event.argv
            if not CHANGES_NOTHING.fullmatch(" ".join(argv)):
                found.setdefault(event.node, []).append(event.argv)
    return found


@pytest.fixture
def assert_as_shown(monkeypatch):
    plans, begin = [], FakeControl.begin

    async def watched(control, plan, *rest):
        plans.append(plan)
        await begin(control, plan, *rest)

    def assert_as_shown(control):
        run, unshown, unrun = changes_by_node(control), [], []
        for stage in stages_of(plans[-1]):
            own, shown = run.pop(stage.node, []), (*stage.commands, *stage.if_needed)
            unshown += [(stage.node, w) for w in own if not any(is_instance(w, s) for s in shown)]
            unrun += [
                (stage.node, str(each))
                for each in stage.commands
                if not any(is_instance(words, each) for words in own)
            ]
        assert (unshown, unrun, run) == ([], [], {})

    monkeypatch.setattr(FakeControl, "begin", watched)
    return assert_as_shown


async def test_a_conversion_onto_a_mirror_in_luks(control, fresh_files, assert_as_shown):
    assert (await convert(control, run={"restart_services": True})).outcome == "done"
    assert_as_shown(control)


async def test_a_conversion_that_repeats_its_steps(computer, control, fresh_files, assert_as_shown):
    control.crash_at("boot", "after")
    await control.convert()
    await control.go_on()
    computer.pools["rpool"].properties[BOOTED_PROPERTY] = "yes"
    assert (await control.go_on(sync_again=True, overwrite_booted=True)).outcome == "done"
    assert all(computer.count(word) for word in ("dd", "rollback", "destroy", "inherit"))
    assert_as_shown(control)


@pytest.mark.parametrize("degraded", [False, True])
async def test_an_attachment(control, boot, assert_as_shown, degraded):
    await boot(degraded=degraded)
    assert (await control.attach(NEW, passphrase=SECRET)).outcome == "done"
    assert_as_shown(control)


@pytest.mark.parametrize("topology", COUNTS)
async def test_a_replacement(control, start, assert_as_shown, topology):
    await start(topology)
    assert (await replace(control)).outcome == "done"
    assert_as_shown(control)


@pytest.mark.parametrize("encryption", ["native", "luks"])
async def test_a_backup_that_changes_the_passphrase(computer, control, assert_as_shown, encryption):
    _, backups = await converted(computer, encryption)
    await backups.back_up(DISK, passphrase=KEY)
    await change(control)
    assert (await backups.back_up(DISK)).outcome == "done"
    assert_as_shown(backups)


async def test_a_first_and_a_later_backup(computer, assert_as_shown):
    zfs, backups = await converted(computer, "native")
    (zfs.add_filesystem("/srv/data") / "file").write_text("text")
    for decisions in ({"/srv/data": "include"}, None):
        assert (await backups.back_up(DISK, passphrase=KEY, decisions=decisions)).outcome == "done"
        assert_as_shown(backups)


@pytest.mark.parametrize("name", WORKFLOWS)
def test_a_node_needs_only_earlier_ones(name):
    nodes = WORKFLOWS[name].nodes
    names = [node.name for node in nodes]
    assert all(set(node.needs) <= set(names[:place]) for place, node in enumerate(nodes))


@pytest.mark.parametrize(
    ("name", "making_room"), [("convert", ["gpt", "shrink"]), ("attach", []), ("backup", [])]
)
def test_the_last_node_is_stale_after_any_other_but_the_preparations(name, making_room):
    *names, last = (node.name for node in WORKFLOWS[name].nodes)
    apart = [each for each in names if last not in dependents(WORKFLOWS[name].nodes, each)]
    assert apart == ["prerequisites", *making_room]


def test_a_node_is_not_stale_after_one_that_it_does_not_need():
    nodes = WORKFLOWS["attach"].nodes
    assert dependents(nodes, "encrypt") == ["initramfs", "pools", "resilver", "boot", "detach"]


def test_no_step_spells_out_a_zfs_command():
    spelt = re.compile(r'[(\[]\s*"(zfs|zpool)",')
    assert [path for path in ROOT.glob("steps/**/*.py") if spelt.search(path.read_text())] == []
