"""Reading a module's signature, and waiting for its key to be enrolled."""

import shutil

import pytest

from tests.support.fakes.computer import KERNEL, write_files
from zinstall.system import secure_boot
from zinstall.system.runner import Result

VARIABLES = "sys/firmware/efi/efivars"
ENFORCED = f"{VARIABLES}/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
MOK_LIST = f"{VARIABLES}/MokListRT-605dab50-e046-4300-abb6-3dd810dd8b23"
SERIAL, SIGNER = bytes(range(0x41, 0x41 + 22)), b"DKMS module signing key"
DKMS_PATH = "updates/dkms/zfs.ko.xz"


def certificate(serial=SERIAL):
    """The start of one in DER: its serial number, then its issuer's name."""
    return b"0\x82\x03\x2d\x02" + bytes([len(serial)]) + serial + b"U\x04\x03\x0c\x17" + SIGNER


def modinfo(path=DKMS_PATH, signed=True):
    """It breaks long hexadecimal values after 20 bytes."""
    signature = (
        f"sig_id:         PKCS#7\nsigner:         {SIGNER.decode()}\n"
        f"sig_key:        {SERIAL[:20].hex(':').upper()}:\n\t\t{SERIAL[20:].hex(':').upper()}\n"
        "sig_hashalgo:   sha256\nsignature:      0A:1B:\n\t\t2C:3D\n"
    )
    return (
        f"filename:       /lib/modules/{KERNEL}/{path}\nversion:        2.3.2-2\n"
        f"{signature if signed else ''}parm:           zfs_arc_max:Maximum ARC size (ulong)\n"
    )


def put(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content)


@pytest.fixture
def enforced(computer):
    put(computer.root, ENFORCED, b"\x06\0\0\0\x01")
    computer.packages += ["shim-signed", "grub-efi-amd64-signed"]
    computer.module_info = modinfo()
    for folder in (computer.root, computer.source):
        write_files(folder, {secure_boot.DKMS_KEY[1:]: "private"})
        put(folder, secure_boot.DKMS_CERTIFICATE[1:], certificate())


@pytest.mark.parametrize(("value", "expected"), [(None, False), (0, False), (1, True)])
def test_the_variable_is_four_bytes_of_attributes_and_a_flag(computer, value, expected):
    if value is not None:
        put(computer.root, ENFORCED, bytes([6, 0, 0, 0, value]))
    assert secure_boot.is_enforced(computer.host) == expected


async def test_a_signature_is_read_across_lines(computer):
    computer.module_info = modinfo()
    assert await secure_boot.zfs_signature(computer.host, KERNEL, None) == (SIGNER, SERIAL, False)
    computer.module_info = modinfo(signed=False)
    assert await secure_boot.zfs_signature(computer.host, KERNEL, None) is None


@pytest.mark.parametrize(
    ("path", "variable", "serial", "trusted"),
    [
        (DKMS_PATH, MOK_LIST, SERIAL, True),
        (DKMS_PATH, "sys/firmware/efi/mok-variables/MokListRT", SERIAL, True),
        (DKMS_PATH, f"{VARIABLES}/db-d719b2cb-3d3a-4596-a3bc-dad00e67656f", SERIAL, True),
        # Every DKMS key has the same name.
        (DKMS_PATH, MOK_LIST, SERIAL[::-1], False),
        # Imported, but not yet confirmed at the console.
        (DKMS_PATH, MOK_LIST.replace("MokListRT", "MokNew"), SERIAL, False),
        ("extra/zfs/zfs.ko", MOK_LIST, SERIAL[::-1], False),
        ("kernel/zfs/zfs.ko.zst", MOK_LIST, SERIAL[::-1], True),
    ],
)
async def test_whose_modules_the_kernel_loads(computer, path, variable, serial, trusted):
    computer.module_info = modinfo(path)
    put(computer.root, variable, b"\x06\0\0\0" + certificate(serial))
    signature = await secure_boot.zfs_signature(computer.host, KERNEL, None)
    assert secure_boot.is_trusted(computer.host, signature) == trusted


@pytest.mark.usefixtures("enforced")
async def test_enrolment_is_a_waiting_state_that_survives_its_reboot(computer, control):
    end = await control.convert()
    assert (end.outcome, control.states()["audit"]) == ("waiting", "waiting"), end.text
    named = end.question.details[0].split("--import ")[1].split("`")[0]
    assert computer.host.path(named).read_bytes() == certificate()
    computer.reboot()
    assert (await control.status()).journal.current.question.key == "enrol"
    put(computer.root, MOK_LIST, certificate())
    end = await control.go_on()
    assert end.outcome == "done", end.text
    assert computer.count("--create-only", "\\EFI\\debian\\shimx64.efi") == 1
    assert not computer.on_efi("EFI/BOOT/fbx64.efi").exists()


@pytest.mark.usefixtures("enforced")
async def test_a_rejected_module_waits_before_a_disk_is_touched(computer, control):
    shutil.rmtree(computer.root / "sys/module/zfs")
    rejection = Result(
        1, err="modprobe: ERROR: could not insert 'zfs': Key was rejected by service"
    )
    computer.on_command = lambda words: rejection if words[0] == "modprobe" else None
    end = await control.convert()
    assert (end.outcome, end.question.key, computer.count("wipefs")) == ("waiting", "enrol", 0)
    computer.reboot()
    write_files(computer.root, {"sys/module/zfs/version": "2.3"})
    assert (await control.go_on(until="partition")).outcome == "paused"


@pytest.mark.usefixtures("enforced")
async def test_an_unsigned_module_fails_the_audit(computer, control):
    computer.module_info = modinfo(signed=False)
    end = await control.convert()
    assert (end.outcome, "is not signed" in end.text) == ("failed", True)
    assert not computer.on_efi("EFI").exists()


@pytest.mark.usefixtures("enforced")
async def test_a_node_knows_whether_the_reboot_that_it_asked_for_has_happened(computer, control):
    assert "has restarted" not in (await control.convert()).text
    assert "has restarted" not in (await control.go_on()).text
    computer.reboot()
    assert "has restarted" in (await control.go_on()).text
    computer.reboot()
    put(computer.root, MOK_LIST, certificate())
    assert (await control.go_on()).outcome == "done"
    assert "rebooting_from" not in control.state.journal_path.read_text()


@pytest.mark.usefixtures("enforced")
async def test_no_key_is_needed_while_validation_is_disabled(computer, control):
    put(computer.root, MOK_LIST.replace("MokListRT", "MokSBStateRT"), b"\x06\0\0\0\x01")
    computer.module_info = modinfo(signed=False)
    assert (await control.convert()).outcome == "done"
    assert computer.on_efi("EFI/debian/shimx64.efi").exists()
