"""`make demo`: the real wizard in a throwaway guest, and then the system that it made."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.lab.bench import Bench
from tests.lab.flavours import KEPT_UEFI
from tests.lab.guest import SHARE


def hand_over(guest):
    guest.console.logfile_read = None
    guest.console.interact()


def main():
    if not sys.stdin.isatty():
        sys.exit("The demo needs a terminal.")
    print("Preparing a Debian 13 guest. The first time, that takes about ten minutes.")
    with tempfile.TemporaryDirectory(prefix="zinstall-demo-") as folder:
        bench = Bench(Path(folder), KEPT_UEFI, bus="nvme")
        try:
            print("Booting it, with a blank second disk. Ctrl+] ends the demo at any time.")
            guest = bench.boot(bench.old, bench.new)
            columns, rows = shutil.get_terminal_size()
            zinstall = f"{SHARE}/bin/zinstall"
            guest.console.sendline(
                f"stty rows {rows} cols {columns}; clear; TERM=xterm {zinstall}; "
                f"{zinstall} status --json >{SHARE}/status.json; "
                f"grep -q '^  .state.: .running' {SHARE}/status.json || systemctl poweroff"
            )
            hand_over(guest)
            status = guest.share / "status.json"
            state = json.loads((status.exists() and status.read_text()) or "{}").get("state")
            # A switch's reboot can end the shell before that is written.
            if guest.console.isalive() or state not in ("finished", "running", None):
                print("\nThe conversion was not finished, so there is nothing new to boot.")
                return
            print("\nBooting the result. Try `zfs list`; `poweroff` ends the demo.")
            if state == "finished":
                hand_over(bench.start(bench.new, fresh_firmware=True))
            else:
                hand_over(bench.start(bench.old, bench.new))
        finally:
            bench.stop()


if __name__ == "__main__":
    main()
