"""Changing the passphrase of LUKS volumes, with the real cryptsetup on image files."""

import subprocess

import pytest

from steps.common.passphrases import change_volumes
from zinstall.system.host import Host
from zinstall.system.runner import Result, Runner, find_program

CRYPTSETUP = find_program("cryptsetup")
pytestmark = pytest.mark.skipif(not CRYPTSETUP, reason="needs cryptsetup")

OLDER, OLD, NEW = b"older words\n", b"old words\n", "new wörds \n".encode()
CHEAP = ("--pbkdf=pbkdf2", "--pbkdf-force-iterations=1000")
SMALL = ("--key-size=256", "--luks2-keyslots-size=512k", "--offset=2048")


def cryptsetup(*words, keys):
    return subprocess.run([CRYPTSETUP, *words], input=keys, capture_output=True, timeout=60)


class Volumes(Runner):
    """Keeps each state that a cut between two commands could leave."""

    def __init__(self, folder, *keys):
        super().__init__()
        self.images = [folder / f"{number}.img" for number in range(len(keys))]
        for image, key in zip(self.images, keys, strict=True):
            image.write_bytes(bytes(2 * 1024**2))
            cryptsetup("luksFormat", "-q", *CHEAP, *SMALL, image, keys=key).check_returncode()
        self.states = [self.state]

    @property
    def state(self):
        return [image.read_bytes() for image in self.images]

    async def _execute(self, command, stdin, *_):
        program, *words = command.argv
        if program != "cryptsetup":
            return Result(0)
        done = cryptsetup(*words, *CHEAP * ("luksAddKey" in words), keys=stdin)
        if self.state != self.states[-1]:
            self.states.append(self.state)
        return Result(done.returncode, err=done.stderr.decode())

    async def change(self, *earlier):
        return await change_volumes(Host(self), [*map(str, self.images)], earlier, NEW)

    def opened_by(self, key):
        trials = (cryptsetup("open", "--test-passphrase", i, keys=key) for i in self.images)
        return [trial.returncode == 0 for trial in trials]


async def test_after_any_cut_one_passphrase_opens_all_and_a_repeat_finishes(scratch):
    volumes = Volumes(scratch, OLD, OLD)
    assert await volumes.change(OLD)
    assert len(volumes.states) == 5
    for state in [*volumes.states]:
        for image, content in zip(volumes.images, state, strict=True):
            image.write_bytes(content)
        assert all(volumes.opened_by(OLD)) or all(volumes.opened_by(NEW))
        assert await volumes.change(OLD)
        assert all(volumes.opened_by(NEW))
        assert not any(volumes.opened_by(OLD))


async def test_nothing_changes_until_each_volume_has_a_passphrase_that_fits(scratch):
    volumes = Volumes(scratch, OLD, OLDER)
    assert not await volumes.change(OLD)
    assert len(volumes.states) == 1
    assert await volumes.change(OLD, OLDER, NEW)
    assert all(volumes.opened_by(NEW))
    assert not any(volumes.opened_by(OLD) + volumes.opened_by(OLDER))


async def test_another_key_of_the_owner_stays(scratch):
    volumes = Volumes(scratch, OLD)
    cryptsetup("luksAddKey", *CHEAP, *volumes.images, keys=OLD + OLDER).check_returncode()
    assert await volumes.change(OLD)
    assert [volumes.opened_by(key) for key in (OLDER, OLD, NEW)] == [[True], [False], [True]]


async def test_a_passphrase_that_is_in_two_slots_opens_neither_afterwards(scratch):
    volumes = Volumes(scratch, OLD)
    cryptsetup("luksAddKey", *CHEAP, *volumes.images, keys=OLD + OLD).check_returncode()
    assert await volumes.change(OLD)
    assert volumes.opened_by(OLD) == [False]
