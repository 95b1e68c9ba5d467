import json
import tarfile

import pytest

from tests.support.fakes.computer import write_files
from zinstall.control.bug_report.bundle import gather, without_identities, write_bundle
from zinstall.model.errors import BadInput
from zinstall.model.machine import Machine

SERIAL, WWN = "S4EWNX0R123456", "0x5002538e40a1b2c3"


async def test_a_bundle_holds_the_run_but_no_secret_or_serial(computer, control, tmp_path):
    computer.target |= {"serial": SERIAL, "wwn": WWN}
    share = "//nas/files /mnt/nas cifs username=me,password=open,sesame,noauto 0 0\n"
    write_files(computer.root, {"etc/fstab": f"UUID=old-root / ext4 defaults 0 1\n{share}"})
    await control.convert("pools", "tangerine 47", pool={"encryption": "native"})
    computer.target = None  # its serial is now only in the journal and the log
    write_bundle(await gather(control), str(tmp_path / "report.tar.gz"))
    with tarfile.open(tmp_path / "report.tar.gz") as archive:
        texts = {e.name.partition("/")[2]: archive.extractfile(e).read().decode() for e in archive}
    assert "$ zpool create" in texts["log.txt"]
    assert json.loads(texts["journal.json"])["layout"]["disks"][0]["serial"].startswith("HIDDEN")
    assert Machine.model_validate_json(texts["machine.json"]).fstab[1].options == ("noauto",)
    for secret in (SERIAL, WWN[2:], "tangerine", "sesame"):
        assert secret not in "".join(texts.values())


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("/dev/disk/by-id/ata-Disk_ABC-part2 ", "/dev/disk/by-id/ata-HIDDEN1-part2 "),
        ("'/dev/disk/by-id/usb-Box_12-0:0'", "'/dev/disk/by-id/usb-HIDDEN1'"),
        ('{"serial": "1", "size": 1}', '{"serial": "HIDDEN1", "size": 1}'),
        ("A disk, serial WD 12345, 1 TiB: WD 12345", "A disk, serial HIDDEN1, 1 TiB: HIDDEN1"),
    ],
)
def test_identities_are_hidden_and_nothing_else(text, clean):
    assert without_identities({"log": text}) == {"log": clean}


def test_a_bundle_never_replaces_a_file(tmp_path):
    (tmp_path / "mine").write_text("precious")
    with pytest.raises(BadInput, match="exists already"):
        write_bundle({"log.txt": ""}, str(tmp_path / "mine"))
    assert (tmp_path / "mine").read_text() == "precious"
