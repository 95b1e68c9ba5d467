"""One conversion that several scenarios start from: an encrypted mirror under UEFI."""

import json
import shutil
from pathlib import Path

from tests.lab import host
from tests.lab.bench import SCENARIOS, Bench, build_id
from tests.lab.flavours import SMALL_UEFI
from tests.lab.guest import SHARE
from tests.lab.images import image_folder
from tests.vm import checks

PASSPHRASE = "opens it anywhere"
AT = "/mnt/patient"
SERIALS = ("OLD", "NEW", "NEW2")


def conversion_folder():
    """It is made once for each build of zinstall, and kept."""
    recipe = build_id(), image_folder(SMALL_UEFI), Path(__file__).read_text()
    final = SCENARIOS / host.cache_path("converted", recipe).name
    if not final.exists():
        host.run("rm", "-rf", *SCENARIOS.glob("converted-*"))
        with host.building(final) as folder:
            _convert(folder)
            (folder / "qemu.json").unlink()
    return final


def _convert(folder):
    with Bench(folder, SMALL_UEFI) as bench:
        new = bench.new, bench.blank_disk("NEW2", "8G")
        guest = bench.boot_source(bench.old, *new)
        convert = checks.write_answers(
            guest,
            *(disk.by_id for disk in new),
            target={"topology": "mirror"},
            pool={"encryption": "native", "compression": "lz4"},
        )
        guest.run(f"{convert} --passphrase-file {checks.write_secret(guest, 'secret', PASSPHRASE)}")
        (folder / "expected.json").write_text(json.dumps(checks.source_manifest(guest)))
        guest.power_off()


class Converted:
    """Overlays of the old disk and the new ones, and the firmware, as the conversion left them."""

    secret = f"--passphrase-file {SHARE}/secret"

    def __init__(self, bench, origin):
        self.bench = bench
        self.disks = [bench.overlay(origin / bench.disk(s).path.name, s) for s in SERIALS]
        self.expected = json.loads((origin / "expected.json").read_text())
        for name in ("variables.fd", "share/secret"):
            shutil.copy(origin / name, bench.folder / name)

    def boot_new(self, *disks, **options):
        guest = self.bench.boot(*disks, passphrase=PASSPHRASE, **options)
        checks.assert_new_system(guest)
        return guest

    def boot_old(self, *disks):
        guest = self.bench.boot(*disks)
        checks.assert_old_system(guest)
        return guest

    def open_for_writing(self, guest):
        guest.run(f"zinstall recover mount rpool --at {AT} --write --force {self.secret}")


def repair(guest, *options):
    """Returns the parts that the audit found wrong."""
    faults = guest.run(f"zinstall recover repair --check --json {' '.join(options)}", expect=1)
    assert "passes the audit" in guest.output(f"zinstall recover repair --yes {' '.join(options)}")
    return {fault["part"] for fault in faults.json()["faults"]}
