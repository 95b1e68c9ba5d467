"""One conversion that several scenarios start from: an encrypted mirror under UEFI."""

import shutil

from tests.lab.bench import Bench
from tests.lab.flavours import SMALL_UEFI
from tests.vm import checks

PASSPHRASE = "opens it anywhere"
AT = "/mnt/patient"


class Converted:
    def __init__(self, folder):
        self.bench = bench = Bench(folder, SMALL_UEFI)
        self._disks = bench.old, bench.new, bench.blank_disk("NEW2", "8G")
        with bench:
            guest = bench.boot(*self._disks)
            checks.keep_unpacked_zipapp(guest)
            self.secret = f"--passphrase-file {checks.write_secret(guest, 'secret', PASSPHRASE)}"
            convert = checks.write_answers(
                guest,
                *(disk.by_id for disk in self._disks[1:]),
                target={"topology": "mirror"},
                pool={"encryption": "native", "compression": "lz4"},
            )
            guest.run(f"{convert} {self.secret}")
            self.expected = checks.source_manifest(guest)
            guest.power_off()
        self._variables = shutil.copy(bench.variables, folder / "converted.fd")

    def fresh(self):
        """The old disk and the new ones, and the firmware, as the conversion left them."""
        self.bench.stop()
        shutil.copy(self._variables, self.bench.variables)
        return [self.bench.throwaway(disk) for disk in self._disks]

    def boot_new(self, *disks, **options):
        guest = self.bench.boot(*disks, passphrase=PASSPHRASE, **options)
        checks.assert_new_system(guest)
        checks.keep_unpacked_zipapp(guest)
        return guest

    def boot_old(self, *disks):
        guest = self.bench.boot(*disks)
        checks.assert_old_system(guest)
        checks.keep_unpacked_zipapp(guest)
        return guest

    def rescue(self, *disks):
        guest = self.bench.rescue(*disks)
        checks.keep_unpacked_zipapp(guest)
        return guest

    def open_for_writing(self, guest):
        guest.run(f"zinstall recover mount rpool --at {AT} --write --force {self.secret}")


def repair(guest, *options):
    """Returns the parts that the audit found wrong."""
    faults = guest.run(f"zinstall recover repair --check --json {' '.join(options)}", expect=1)
    assert "passes the audit" in guest.output(f"zinstall recover repair --yes {' '.join(options)}")
    return {fault["part"] for fault in faults.json()["faults"]}
