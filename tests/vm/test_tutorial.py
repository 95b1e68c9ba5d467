"""The tutorial's commands as they are written, with the lines that it says they print."""

import re
import shutil

import pytest

from tests.lab.bench import ZIPAPP
from tests.lab.flavours import SMALL_UEFI
from tests.lab.guest import SHARE
from tests.support import ROOT
from tests.vm import checks

pytestmark = pytest.mark.vm
BLOCKS = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text())


def without_figures(text):
    return re.sub(r"\d[\d.,]*( [KMG]iB)?", "N", " ".join(text.split()))


def not_printed(shown, printed):
    lines = (line for line in shown.splitlines() if line != "...")
    return [line for line in lines if without_figures(line) not in without_figures(printed)]


def test_the_tutorial_as_written(make_bench):
    bench = make_bench(SMALL_UEFI)
    guest = bench.boot(bench.old, bench.new)
    shutil.copy(ZIPAPP, guest.share)
    (guest.share / "bin/zinstall").unlink()
    missing = []
    for kind, block in BLOCKS:
        command, _, shown = block.removeprefix("# ").partition("\n")
        if kind == "toml":
            (guest.share / "answers.toml").write_text(block)
        elif kind == "text":
            missing += not_printed(block, guest.output("cat /etc/motd.d/*"))
        elif command == "reboot":
            guest.console.sendline(command)
            guest.console.expect("reboot: Restarting system", timeout=300)
            guest = bench.boot(bench.old, bench.new)
            checks.assert_new_system(guest, swap=[f"{bench.new.by_id}-part4"])
        else:
            missing += not_printed(shown, guest.output(f"cd {SHARE}; {command}"))
    assert missing == []
