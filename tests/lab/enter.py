"""`make enter`: a failed scenario's last guest, started again with its disks as they were left."""

import json
import sys

from tests.lab.bench import SCENARIOS
from tests.lab.guest import MOUNT_SHARE, SHARE, spawn


def main(name=""):
    known = sorted(path.parent.name for path in SCENARIOS.glob("*/qemu.json"))
    if name not in known:
        sys.exit(f"Name a scenario that has failed: {', '.join(known) or 'there is none'}.")
    print(f"Ctrl+] ends the guest. `{MOUNT_SHARE}` puts zinstall in {SHARE}/bin.")
    console = spawn(json.loads((SCENARIOS / name / "qemu.json").read_text()))
    try:
        console.interact()
    finally:
        console.close(force=True)


if __name__ == "__main__":
    main(*sys.argv[1:2])
