"""The wizard on a real Linux console. Pictures of its screens stay in the test's folder."""

import pytest

from tests.lab.console import Console
from tests.lab.flavours import SMALL_BIOS

pytestmark = pytest.mark.vm
SCREENS = (
    ("home", "Convert this system", ["enter"]),
    ("disks", "holds the running system", ["enter"]),
    ("summary", "Continue with these answers", ["down", "down", "enter"]),
    ("ashift", "Detected for", ["enter", "down", "enter"]),
    ("pool", "Pool options", ["enter", "down", "enter"]),
    ("filesystems", "Each filesystem", ["enter", "down", "enter"]),
    ("exclusions", "Paths to leave out", ["enter", "down", "enter"]),
    ("memory", "Swap and memory", ["enter", "down", "enter"]),
    ("datasets", "rpool/var/log", ["enter", "down", "enter"]),
    ("upkeep", "Scrubs", ["down", "left", "enter", "down", "enter"]),  # it has no sanoid
    ("downtime", "The final pass", ["enter", "home", "enter"]),
    ("review", "To begin, type", ["f3"]),
    ("commands", "The whole plan", ["escape"]),
    ("review-again", "Expected downtime", [*"erase vdb", "enter"]),
    ("run", "MiB/s", ["ctrl+c"]),
    ("leave", "Stop it for now", ["down", "down", "enter"]),
    ("stopped", "Quit, and resume later", ["ctrl+c"]),
)


def test_on_the_linux_console(make_bench, folder):
    bench = make_bench(SMALL_BIOS)
    guest = bench.boot_source(bench.old, bench.new)
    guest.run("systemctl stop getty@tty1")
    console = Console(guest, folder)
    modes = guest.output("stty -F /dev/tty1 -g")
    console.start("zinstall")
    for name, phrase, keys in SCREENS:
        assert console.look(name, phrase).isascii()
        console.press(*keys)
    guest.run("while systemctl is-active -q console; do sleep 1; done", timeout=60)
    assert guest.output("stty -F /dev/tty1 -g") == modes
    assert guest.run("zinstall status --json").json()["state"] == "interrupted"
