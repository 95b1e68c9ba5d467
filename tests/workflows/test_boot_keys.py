"""No key reaches the boot pool, whatever puts it into an initramfs."""

import json

import pytest
from pydantic import SecretStr

from steps.boot.image_keys import KeyInImage, build_image, hidden_keys
from steps.boot.keys import holders, read_keys
from tests.support.fakes.computer import KERNEL, FakeHost, write_files
from tests.workflows.test_conversion import SECRET
from zinstall.planner.boot.tables import MARK
from zinstall.planner.commands import draft_initramfs
from zinstall.system.installation import Installation
from zinstall.system.runner import Result, Runner
from zinstall.system.threads import Stop

KEY = "Zq3v8LrT0wXn5KpB7yHd2MfC"
IMAGE = f"boot/initrd.img-{KERNEL}"
WITH_A_KEY = {"etc/crypttab": "data UUID=data /etc/keys/data luks\n", "etc/keys/data": f"{KEY}\n"}
FOR_A_VOLUME_THAT_GOES = {"etc/crypttab": "old /dev/vda1 /etc/keys/data swap\n"}
# The pretend mkinitramfs takes this folder whole, as a hook can.
HOOKED = "etc/initramfs-tools/extra/renamed"


def on_the_source(computer, files):
    for folder in (computer.source, computer.root):
        write_files(folder, files)


def convert(control, **tables):
    return control.convert(passphrase=SECRET, pool={"encryption": "native"}, **tables)


async def test_an_image_with_a_key_is_never_written_to_the_boot_pool(computer, control):
    on_the_source(computer, {**WITH_A_KEY, HOOKED: f"echo {KEY} | cryptsetup open"})
    end = await convert(control)
    assert (end.outcome, control.states()["boot"]) == ("failed", "failed")
    assert "would hold the key /etc/keys/data, as /extra/renamed" in end.text
    assert "zinstall sync" in end.text
    assert not computer.copy_of(IMAGE).exists()
    assert computer.count("update-initramfs") == 0

    (computer.source / HOOKED).unlink()
    end = await control.go_on(sync_again=True, passphrase=SecretStr(SECRET))
    assert end.outcome == "done", end.text
    assert KEY not in computer.copy_of(IMAGE).read_text()


@pytest.mark.parametrize(
    ("files", "exclude", "outcome"),
    [
        ({IMAGE: json.dumps({"etc/any": KEY})}, [], "refused"),
        (
            {IMAGE: json.dumps({"etc/any": KEY}), **FOR_A_VOLUME_THAT_GOES},
            ["/etc/keys/data"],
            "paused",
        ),
        ({IMAGE: json.dumps({"cryptroot/keyfiles/data.key": KEY})}, [], "paused"),
        ({"boot/grub/spare": KEY}, [], "refused"),
        ({"boot/grub/spare": KEY}, ["/boot/grub/spare"], "paused"),
    ],
)
async def test_what_can_be_known_is_refused_before_a_disk_is_erased(
    computer, control, files, exclude, outcome
):
    on_the_source(computer, WITH_A_KEY | files)
    end = await convert(control, until="prerequisites", source={"exclude": exclude})
    assert (end.outcome, computer.count("sgdisk")) == (outcome, 0), end.text
    assert ("would hold the key /etc/keys/data" in end.text) == (outcome == "refused")


async def test_a_running_system_keeps_its_image_rather_than_gain_a_key(computer):
    computer.is_converted, system = True, Installation(computer.host)
    write_files(computer.root, {**WITH_A_KEY, HOOKED: KEY, IMAGE: "{}"})

    async def rebuild():
        keys = await hidden_keys(system, "initramfs-tools")
        await build_image(system, "initramfs-tools", KERNEL, keys)

    with pytest.raises(KeyInImage):
        await rebuild()
    assert (computer.root / IMAGE).read_text() == "{}"
    assert list((computer.root / "var/tmp").iterdir()) == []
    # Its owner has put the key there already.
    write_files(computer.root, {IMAGE: json.dumps({"key": KEY})})
    await rebuild()
    assert "sbin/zpool" in (computer.root / IMAGE).read_text()


def test_dracut_hands_no_draft_to_a_boot_loader():
    assert "NO_POST_UPDATE_HOOKS=1" in draft_initramfs("dracut", KERNEL, "/run/draft", None).argv


async def test_keys_are_read_as_their_users_read_them(scratch):
    class Zfs(Runner):
        async def _execute(self, *_):
            return Result(0, "file:///pool key\nnone\nprompt\nfile:///absent\n")

    crypttab = (
        f"{MARK}old UUID=1 /old luks\n"
        "part UUID=2 /photo luks,keyfile-offset=3,keyfile-size=4\n"
        "wrapped UUID=3 /key.gpg luks,keyscript=decrypt_gnupg\n"
        "swap /dev/sda4 /dev/urandom swap\n"
        "empty UUID=4 /empty luks\n"
    )
    files = {"old": "a\n", "photo": "0123456789", "key.gpg": "b", "empty": "", "pool key": "c"}
    write_files(scratch, {**files, "etc/crypttab": crypttab, "etc/cryptsetup-keys.d/x.key": "d"})
    assert await read_keys(Installation(FakeHost(Zfs(), scratch)), ["tank"]) == {
        "/old": b"a",
        "/photo": b"3456",
        "/pool key": b"c",
        "/etc/cryptsetup-keys.d/x.key": b"d",
    }


def test_a_short_key_counts_only_as_a_whole_file(scratch):
    write_files(scratch, {"copy": "password\n", "program": "Enter the password:", "empty": ""})
    found = holders({"/key": b"password"}, scratch.iterdir(), Stop())
    assert list(found) == [("/key", scratch / "copy")]
