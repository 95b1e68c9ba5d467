"""A commit under a BIOS, after a conversion that was not prepared for a switch."""

import shutil

import pytest

from tests.support.fakes.computer import write_files
from zinstall.control.first_boot import FirstBootControl
from zinstall.model.paths import OLD_MENU, OLD_UNIT

MODULES = ("part_gpt", "fat", "regexp", "chain", "loadenv")


@pytest.fixture(autouse=True)
def bios(computer):
    shutil.rmtree(computer.host.path("/sys/firmware/efi"))
    write_files(computer.root, {f"boot/grub/i386-pc/{name}.mod": "" for name in MODULES})
    write_files(computer.root, {"boot/grub/grub.cfg": "source $prefix/custom.cfg"})


def flags(computer):
    return [path.read_text().split()[4] for path in computer.on_efi("zinstall").glob("handover-*")]


async def convert(control):
    end = await control.convert()
    assert end.outcome == "done", end.text


async def test_only_a_commit_has_the_old_grub_hand_over(computer, control):
    await convert(control)
    old = computer.host.path
    assert (old(OLD_MENU).exists(), old(OLD_UNIT).exists(), flags(computer)) == (True, False, [])
    computer.boot_converted()
    first_boot = FirstBootControl(control)
    assert "GRUB now starts the new system" in await first_boot.make_default()
    assert flags(computer) == ["zinstall_start=always"]
    assert "next boot starts the old system" in await first_boot.undo_commit()
    assert flags(computer) == []


async def test_a_grub_that_cannot_hand_over_is_left_alone(computer, control):
    write_files(computer.root, {"boot/grub/grub.cfg": "linux /vmlinuz"})
    await convert(control)
    assert not computer.host.path(OLD_MENU).exists()
    computer.boot_converted()
    assert "put the new disk first" in await FirstBootControl(control).make_default()


async def test_an_abort_takes_the_menu_off(computer, control):
    await convert(control)
    await control.abort(print)
    assert not [*computer.host.path("/boot/grub").glob("[cz]*.cfg")]
