"""The script that tells the old system, at its boot, what came of a switch."""

import pytest

from steps.convert.switch import old_system
from tests.support.fakes.computer import write_files
from tests.support.shell_root import ShellRoot, needs_root

pytestmark = needs_root
# The EFI partition is a folder, and a mount is a rename.
STAND_INS = {
    "/bin/mount": '#!/bin/sh\nrm -r "$6"; mv /efi "$6"\n',
    "/bin/umount": '#!/bin/sh\nmv "$1" /efi; mkdir "$1"\n',
    "/bin/mktemp": "#!/bin/sh\nmkdir -p /run/efi; echo /run/efi\n",
    "/bin/rmdir": '#!/bin/sh\nrm -r "$1"\n',
    "/bin/udevadm": "#!/bin/sh\n",
}


@pytest.fixture
async def journal(control):
    await control.convert(until="pools")
    journal = control.state.load()
    return journal.but(job=journal.job.but(layout=journal.layout.but(firmware="bios")))


@pytest.fixture
def old(computer, journal):
    write_files(computer.root, {"boot/grub/custom.cfg": "menuentry mine { halt }"})
    old_system.install_notices(computer.host, journal)
    old_system.install_handover_menu(computer.host, journal)
    old_system.note_beginning(computer.host)
    return ShellRoot(computer.root).furnish(STAND_INS)


def boot(old, journal, efi):
    """`efi` is None for a disk that is missing."""
    partition = journal.layout.disks[0].partition("efi").path
    old.remove(partition)
    if efi is not None:
        old.write(partition, "")
        write_files(old.make_folder("/efi/zinstall"), efi)
    status, shown = old.run("/bin/sh", "/var/lib/zinstall/old-system.sh")
    assert (status, shown) == (0, old.read("/run/motd.d/zinstall"))
    return " ".join(shown.split())


def test_a_boot_of_the_old_system_disarms_the_copy(computer, journal, old):
    flags = {"trial": "1", f"handover-{journal.boot_guid}": "zinstall_start=once\n"}
    assert "was to start, and did not" in boot(old, journal, {"switch": "armed\n", **flags})
    assert old.names("/efi/zinstall") == ["switch"]


def test_without_the_new_disk_it_claims_nothing_until_that_is_back(computer, journal, old):
    assert "the new disk is missing" in boot(old, journal, None)
    assert not old.exists("/boot/grub/zinstall-switching")
    assert "did not finish" in boot(old, journal, {})


def test_it_remembers_a_commit(computer, journal, old):
    flag = {f"handover-{journal.boot_guid}": "zinstall_start=always\n"}
    for efi in ({"switch": "committed\n", **flag}, None):
        assert "The machine was switched" in boot(old, journal, efi)
    assert old_system.last_switch(computer.host).stage == "committed"
    assert flag.keys() < {*old.names("/efi/zinstall")}


def test_the_owners_own_menu_entries_stay(computer, journal, old):
    old_system.install_notices(computer.host, journal)
    old_system.install_handover_menu(computer.host, journal)
    assert old.read("/boot/grub/custom.cfg").count("\n") == 1
    old_system.restore_old_system(computer.host)
    assert old.names("/boot/grub") == ["custom.cfg"]
    assert old.read("/boot/grub/custom.cfg") == "menuentry mine { halt }"
