"""The wizard's guide to saved states and to the earlier versions of files."""

import contextlib

import pytest

from tests.support.machines import MIB, debian
from tests.support.piloting import StubBackend, wizard
from tests.wizard.test_attach import converted
from zinstall.model.environments import (
    Comparison,
    FileChange,
    PackageChange,
    Rollback,
    SavedState,
    Version,
)
from zinstall.model.errors import Refused
from zinstall.planner.environments.wording import state_line

ENTRY = "Snapshots: undo an upgrade"
THEN = 1_936_785_600
RUNNING = SavedState(
    name="debian", kind="environment", environment="debian", created=THEN - 10**7
).but(running=True, default=True)
BEFORE = SavedState(
    name="apt-20310517-120000",
    kind="snapshot",
    environment="debian",
    snapshot="apt-20310517-120000",
    created=THEN,
    why="apt",
    packages=("linux-image-amd64", "libc6"),
    kernel="6.12.1-amd64",
    size=310 * MIB,
)
CHANGES = (PackageChange(name="libc6", then="2.41-1", now="2.41-2"),)


class Saved:
    def __init__(self, before=BEFORE, is_enabled=True):
        self.before, self.is_enabled, self.changes = before, is_enabled, []

    async def enable(self, say):
        self.is_enabled = True

    async def disable(self):
        self.is_enabled = False

    async def states(self):
        return [RUNNING, self.before]

    async def take(self, name):
        self.changes.append(("take", name))
        return BEFORE.but(name=name or "saved-1")

    async def keep(self, name, for_good):
        assert name == BEFORE.path
        self.before = self.before.but(kept=for_good)

    async def destroy(self, name, only_check=False):
        self.changes += [] if only_check else [("destroy", name)]
        return []

    async def compare(self, name):
        files = (FileChange(change="added", path="/etc/[b]\x1b"),)
        return Comparison(name=name, packages=CHANGES, files=files)

    async def weigh(self, name, once):
        assert name == BEFORE.path
        names = {"leaves": "debian", "becomes": f"debian-{BEFORE.name}", "untouched": ("/home",)}
        data = {"/var/lib/mysql": "MySQL or MariaDB"}
        return Rollback(state=BEFORE, once=once, packages=CHANGES, data=data, **names)

    async def roll_back(self, rollback, say):
        self.changes.append(("roll back", rollback.once))

    async def versions(self, path):
        names = ("install", BEFORE.name) if path == "/etc/fstab" else ()
        return [
            Version(snapshot=name, taken=THEN, modified=THEN + 3600 * n, kind="file", size=700 + n)
            for n, name in enumerate(names)
        ]

    async def restore(self, path, snapshot):
        return f"{path}.{snapshot}"


@contextlib.asynccontextmanager
async def guide(saved, at_state=False):
    async with wizard(converted(), environments=saved) as user:
        await user.picks(ENTRY)
        if at_state:
            await user.accepts("> Roll back, or compare", f"> {state_line(saved.before)[:16]}")
        yield user


async def test_only_a_converted_system_is_offered_it():
    async with wizard(StubBackend(debian()), environments=Saved()) as user:
        await user.sees("Convert this system")
        assert ENTRY not in user.screen


@pytest.mark.parametrize(
    ("way", "once", "ending"),
    [("Roll back to it", False, "Reboot to start"), ("Try it for one", True, "Reboot to try")],
)
async def test_a_rollback_warns_of_data_and_needs_its_phrase(way, once, ending):
    async with guide(saved := Saved(), at_state=True) as user:
        await user.picks(way)
        await user.sees("Caution: /var/lib/mysql", "stay current: /home")
        for line in ("", "yes"):
            await user.types(line)
            await user.sees("or press Esc")
        assert saved.changes == []
        await user.types("roll back")
        await user.sees(ending)
    assert saved.changes == [("roll back", once)]


async def test_a_refusal_is_shown_and_changes_nothing():
    async def refuse(*_):
        raise Refused("It would not boot.")

    saved = Saved()
    saved.weigh = refuse
    async with guide(saved, at_state=True) as user:
        await user.picks("Roll back to it")
        await user.sees("It would not boot.")
    assert saved.changes == []


async def test_an_outgrown_state_can_be_compared_but_not_started():
    async with guide(Saved(BEFORE.but(why_not="It has no kernel.")), at_state=True) as user:
        await user.sees("It has no kernel.")
        assert "Roll back to it" not in user.screen
        await user.picks("Compare it")
        await user.sees("M libc6 2.41-1 -> 2.41-2", "+ /etc/[b]\\x1b")


async def test_a_kept_state_is_destroyed_only_once_it_is_let_go():
    async with guide(saved := Saved(BEFORE.but(kept=True)), at_state=True) as user:
        await user.sees("It is marked: kept")
        assert "Destroy it" not in user.screen
        await user.picks("No longer keep it")
        await user.accepts("newest is first")
        await user.picks("Destroy it")
        await user.sees("for good")
        assert saved.changes == []
        await user.types("destroy")
        await user.sees("is destroyed")
    assert saved.changes == [("destroy", BEFORE.path)]


async def test_it_is_turned_on_and_a_snapshot_needs_no_name():
    async with guide(saved := Saved(is_enabled=False)) as user:
        await user.sees("an upgrade cannot be undone")
        await user.picks("Turn on boot environments")
        await user.accepts("> Turn them on", "From now on")
        await user.sees("Stop saving the system")
        await user.picks("Save the system now")
        await user.accepts("named after the time")
        await user.sees("saved as saved-1")
    assert (saved.is_enabled, saved.changes) == (True, [("take", None)])


@pytest.mark.parametrize(
    ("path", "ending"),
    [("/etc/fstab", f"now at /etc/fstab.{BEFORE.name}"), ("/never", "Save the system now")],
)
async def test_the_newest_version_is_the_first_to_be_copied_back(path, ending):
    async with guide(Saved()) as user:
        await user.picks("Get back an earlier version")
        await user.accepts("may be deleted")
        await user.sees("Type one")
        await user.types(path)
        await user.accepts("Back")
        await user.sees(ending)
