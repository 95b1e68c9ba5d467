"""The trial boot and the commit, on the pretend computer and its firmware's variables."""

import shutil
import uuid

import pytest

from tests.support.fakes.computer import write_files
from zinstall.control.first_boot import FirstBootControl
from zinstall.model.errors import Refused
from zinstall.planner.boot import boot_modes
from zinstall.system import efi
from zinstall.system.runner import Result

LASTING = b"\x07\0\0\0"


def variable(computer, name):
    return computer.host.path(f"{efi.VARIABLES}/{name}-8be4df61-93ca-11d2-aa0d-00e098032b8c")


@pytest.fixture
async def first_boot(computer, control):
    await control.convert()
    variable(computer, "BootOrder").write_bytes(LASTING + b"\x01\0\x02\x01")
    return FirstBootControl(control)


async def test_a_trial_sets_the_next_boot_and_not_the_order(computer, first_boot):
    await first_boot.arm_trial()
    assert variable(computer, "BootNext").read_bytes() == LASTING + b"\x07\0"
    assert efi.boot_order(computer.host) == ["0001", "0102"]
    flag = computer.on_efi(boot_modes.TRIAL_FLAG.lstrip("/")).read_bytes()
    assert (len(flag), flag.startswith(b"# GRUB Environment Block\n")) == (1024, True)
    assert "zpool import" in computer.on_efi("zinstall/RECOVERY.txt").read_text()


async def test_an_entry_that_the_firmware_has_dropped_is_made_again(computer, first_boot):
    variable(computer, "Boot0007").unlink()
    computer.firmware_entries.clear()
    await first_boot.arm_trial()
    guid = computer.target["children"][1]["partuuid"]
    (entry,) = efi.entries_on(computer.host, guid)
    assert variable(computer, "BootNext").read_bytes() == LASTING + bytes([int(entry, 16), 0])
    assert efi.boot_order(computer.host) == ["0001", "0102"]


async def test_a_firmware_that_takes_no_new_entry_is_explained(computer, first_boot):
    variable(computer, "Boot0007").unlink()
    computer.on_command = lambda words: Result(1, err="No space") if "efibootmgr" in words else None
    with pytest.raises(Refused, match="got none: No space"):
        await first_boot.arm_trial()
    assert not variable(computer, "BootNext").exists()


async def test_under_bios_the_disk_order_is_explained(computer, first_boot):
    shutil.rmtree(computer.host.path("/sys/firmware/efi"))
    with pytest.raises(Refused, match="boot menu"):
        await first_boot.arm_trial()


async def test_an_unfinished_copy_is_neither_tried_nor_rehearsed(control):
    await control.convert(until="boot")
    with pytest.raises(Refused, match="finished"):
        await FirstBootControl(control).arm_trial()
    with pytest.raises(Refused, match="finished"):
        await FirstBootControl(control).rehearse(None, print)


async def test_a_commit_keeps_the_other_entries_and_ends_the_notice(computer, first_boot):
    with pytest.raises(Refused, match="not the new system"):
        await first_boot.check_new_system()
    computer.boot_converted()
    assert computer.host.path(boot_modes.NOTICE).exists()
    await first_boot.make_default()
    assert efi.boot_order(computer.host) == ["0007", "0001", "0102"]
    assert not computer.host.path(boot_modes.NOTICE).exists()


def owners_entry(computer, loader):
    guid = uuid.UUID(computer.target["children"][1]["partuuid"])
    path = variable(computer, "Boot0001")
    path.write_bytes(b"\x07\0\0\0" + guid.bytes_le + b"\2\2\4\4\x40\0" + loader.encode("utf-16-le"))
    return path


async def test_another_loader_on_the_new_disk_is_neither_tried_nor_removed(
    computer, control, first_boot
):
    write_files(computer.on_efi("EFI"), {"zbm/vmlinuz.efi": "the owner's"})
    owners_entry(computer, r"\EFI\zbm\vmlinuz.efi")
    assert (await control.go_on(sync_again=True)).outcome == "done"
    await first_boot.arm_trial()
    assert variable(computer, "BootNext").read_bytes()[4:] == b"\7\0"
    await control.abort(print)
    assert computer.count("--delete-bootnum") == computer.count("--delete-bootnum", "0007") == 1
    assert [path.name for path in computer.on_efi("EFI").iterdir()] == ["zbm"]


@pytest.mark.parametrize(
    ("loader", "is_own"),
    [
        (r"\EFI\DEBIAN\shimx64.efi", True),
        (r"EFI\Boot\bootx64.efi", True),
        (r"\EFI\memtest86+x64.efi", False),
        (r"\shellx64.efi", False),
        ("/EFI/refind/refind_x64.efi", False),
    ],
)
def test_an_entry_is_zinstalls_by_its_folder_however_that_is_spelt(computer, loader, is_own):
    guid = str(uuid.uuid4())
    computer.target["children"] = [{}, {"partuuid": guid}]
    owners_entry(computer, loader)
    assert efi.entries_on(computer.host, guid, ["debian", "BOOT"]) == ["0001"] * is_own
