"""A benchmark: how long nothing is served, in the first release's way and with a switch."""

import json
import os
import shutil
import time

import pytest

from tests.lab.flavours import SMALL_UEFI
from tests.lab.guest import SHARE
from tests.vm import checks, switching
from tests.vm.released import released_zipapp

pytestmark = pytest.mark.vm
FILES = int(os.environ.get("ZINSTALL_LAB_FILES", "20000"))
FURNISH = f"""
    python3 -c 'import os
for n in range({FILES}):
    os.makedirs(folder := f"/home/owner/many/{{n // 20}}", exist_ok=True)
    os.mknod(f"{{folder}}/{{n}}")'
    systemctl stop ledger
    sed -i 's|closed >> /var/lib/ledger/entries;|& echo last write >/dev/console;|' \\
        /usr/local/bin/ledger
    systemctl start ledger
"""


def downtime(guest, command_line):
    """From the service's last write to the reset, by the host's clock."""
    guest.console.sendline(f"PATH={SHARE}/bin:$PATH {command_line}")
    guest.console.expect("last write", timeout=1800)
    began = time.monotonic()
    switching.await_reset(guest)
    return round(time.monotonic() - began, 1)


def last_scan(log):
    """How long the log's last pass looked for changes."""
    events = map(json.loads, log.read_text().splitlines())
    seconds = began = None
    for event in (event for event in events if "progress" in event):
        activity = event["progress"]["activity"]
        if activity == "Looking for changes":
            began = began or event["time"]
        elif began:
            seconds, began = event["time"] - began, None
    return round(seconds, 1)


def test_the_downtime_of_a_switch(make_bench):
    bench = make_bench(SMALL_UEFI)
    shutil.copy(released_zipapp(), bench.folder / "share/bin/released")
    guest = bench.boot(bench.old, bench.new)
    guest.run(FURNISH)
    seconds = {"ordinary shutdown": downtime(guest, "systemctl reboot")}

    guest = bench.boot(bench.old, bench.new)
    convert = checks.write_answers(guest, bench.new.by_id, pool={"compression": "lz4"})
    released = f"{convert.replace('zinstall', 'released', 1)} && systemctl reboot"
    seconds["first release"] = downtime(guest, released)

    guest = bench.boot(bench.old, bench.new)
    seconds["switch"] = downtime(guest, f"zinstall switch --yes --json >{SHARE}/events")
    seconds["scan"] = last_scan(guest.share / "events")
    seconds["goal"] = round(seconds["ordinary shutdown"] + 1.5 * seconds["scan"], 1)

    guest = bench.boot(bench.old, bench.new)
    guest.run(f"cp /var/lib/zinstall/events.jsonl {SHARE}/")
    seconds["scan once read-only"] = last_scan(guest.share / "events.jsonl")
    (bench.folder / "seconds.json").write_text(json.dumps(seconds))
    print(seconds)
    checks.assert_new_system(guest)
    switching.assert_committed(guest)
    assert seconds["switch"] < seconds["first release"]
