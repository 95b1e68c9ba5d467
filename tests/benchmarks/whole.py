"""A whole conversion with its defaults, against the manual recipe, in a stock lab guest."""

import json
import re
import shutil
from collections import defaultdict
from pathlib import Path

from tests.benchmarks.figures import show
from tests.benchmarks.in_guest import Stopwatch, scratch_bench
from tests.lab.flavours import STOCK_UEFI
from tests.lab.guest import SHARE
from tests.vm import checks

RECIPE = Path(__file__).with_name("recipe.sh")
# Otherwise services get copies of its mounts, and the pool cannot be exported.
BY_HAND = f"unshare --mount bash {SHARE}/recipe.sh"
CHECKED = "recipe and check"


def forecasts(guest):
    """At five moments, from the first estimate on."""
    events = [*map(json.loads, guest.output("cat /var/lib/zinstall/events.jsonl").split("\n"))]
    told = [e for e in events if "job_seconds_left" in e.get("progress", {})]
    first, end = told[0]["time"], events[-1]["time"]
    moments = (first + (end - first) * fifth / 5 for fifth in range(5))
    samples = (min(told, key=lambda e, at=at: abs(e["time"] - at)) for at in moments)
    return ", ".join(
        f"{e['progress']['job_seconds_left']}/{end - e['time']:.0f} s" for e in samples
    )


def benchmark(repeats, table):
    watch, steps, checking = Stopwatch(), defaultdict(list), []
    for repeat in range(repeats):
        for tool in ("zinstall", CHECKED):
            with scratch_bench(STOCK_UEFI, unpacked=False) as bench:
                guest = bench.boot(bench.old, bench.new)
                if tool == "zinstall":
                    convert = checks.write_answers(guest, bench.new.by_id)
                    watch.time(guest, tool, f"{convert} --install-missing")
                    for node in checks.journal(guest)["nodes"]:
                        steps[node["name"]].append(node["seconds"])
                    print(f"  Time left, as told and as it was: {forecasts(guest)}")
                else:
                    shutil.copy(RECIPE, guest.share)
                    watch.time(guest, tool, f"{BY_HAND} {bench.new.by_id} >/run/said")
                    said = guest.output("tail -n 1 /run/said")
                    checking.append(int(re.fullmatch(r"The check took (\d+) ms.", said)[1]) / 1000)
                if not repeat:
                    guest.power_off()
                    assert bench.boot(bench.new).output("findmnt -no FSTYPE /") == "zfs"
    print("The whole conversion")
    medians = watch.show()
    show(steps)
    bare = [whole - check for whole, check in zip(watch.passed[CHECKED], checking, strict=True)]
    medians |= show({"bare recipe": bare})
    table.add_copiers("The whole conversion", "1.3", medians, CHECKED)
