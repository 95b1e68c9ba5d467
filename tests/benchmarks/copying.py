"""The copy against other copiers, on ext4. docs/explanation/speed.md has the method."""

import asyncio
import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import click
import psutil

from tests.benchmarks import samples
from tests.benchmarks.figures import show
from tests.benchmarks.samples import Filesystem, run
from zinstall.model.transfer import Volume
from zinstall.system.host import Host
from zinstall.system.threads import Stop
from zinstall.transfer.passes import Copier
from zinstall.transfer.verify import verify

FILES = 300_000
CHANGED = 0.001
SETTLING_SECONDS = 2.5
DELAY = "5ms"
ZINSTALL = (sys.executable, "-m", "zinstall")
# Its own, and what it needs to keep as much as the loop does. It still splits hard links.
FPSYNC_OPTIONS = "-lptgoD --numeric-ids -SHAX"


def other_copiers(source, target):
    return {
        "rsync loop": ["rsync", "-aSHAXx", "--delete", f"{source}/", f"{target}/"],
        "fpsync -n 2": ["fpsync", "-n", "2", "-o", FPSYNC_OPTIONS, f"{source}/", f"{target}/"],
        "cp -a": ["cp", "-a", f"{source}/.", str(target)],
    }


def commands(source, target):
    ours = [*ZINSTALL, "copy", source, target, "--delete"]
    return {"zinstall": ours, **other_copiers(source, target)}


def timed(argv, target):
    started = time.monotonic()
    subprocess.run(argv, check=True, capture_output=True)
    run("sync", "--file-system", target)
    return time.monotonic() - started


@contextlib.contextmanager
def fresh_target(folder):
    shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)
    with Filesystem(folder, "target") as target:
        run("sync", "--file-system", folder)
        yield target.path


def resume(source, target):
    """Cut where nine tenths of the bytes and files, taken together, have arrived."""
    argv = commands(source, target)["zinstall"]
    whole = _fullness(source)
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as first:
        while sum(a / b for a, b in zip(_fullness(target), whole, strict=True)) / 2 < 0.9:
            assert first.poll() is None, "The copy ended before it could be cut."
            time.sleep(0.01)
        first.send_signal(signal.SIGINT)
    run("sync", "--file-system", target)
    seconds = timed(argv, target)
    run(*ZINSTALL, "verify", source, target)
    return seconds


def _fullness(folder):
    found = os.statvfs(folder)
    return found.f_blocks - found.f_bfree, found.f_files - found.f_ffree


def final_passes(source, folder, repeats, times):
    """As a conversion does them: in the process that made the live passes and their check."""
    files, rng = samples.files_in(source.path), random.Random(1)
    with fresh_target(folder) as ours, Filesystem(folder, "other") as theirs:
        volumes = [Volume(name="/", source=str(source.path), target=str(ours))]
        memory = Path(os.environ["XDG_CACHE_HOME"])
        copier = Copier(
            Host(), memory, str(memory / "rules"), lambda _: None, print, holder="bench"
        )
        loop = commands(source.path, theirs.path)["rsync loop"]

        def copy_and_verify():
            started = time.monotonic()
            assert not asyncio.run(copier.copy(volumes)).problems
            verdict = verify(volumes, False, memory, lambda _: None, print, Stop(), holder="bench")
            assert (verdict.difference_count, verdict.left_behind_count) == (0, 0)
            return time.monotonic() - started

        copy_and_verify()
        timed(loop, theirs.path)
        for _ in range(repeats):
            for path in rng.sample(files, round(len(files) * CHANGED)):
                with path.open("ab") as file:
                    file.write(b"changed\n")
            run("sync", "--file-system", source.path)
            time.sleep(SETTLING_SECONDS)
            times["final: rsync loop"].append(timed(loop, theirs.path))
            times["final: zinstall"].append(copy_and_verify())
        assert not verify(volumes, True, None, lambda _: None, print, Stop()).differences


def first_passes(source, folder, repeats, is_cold=False):
    times = defaultdict(list)
    for repeat in range(repeats):
        for tool in commands("", ""):
            source.empty_cache() if is_cold else source.fill_cache()
            with fresh_target(folder) as target:
                times[tool].append(timed(commands(source.path, target)[tool], target))
                if tool == "zinstall" and not repeat:
                    run(*ZINSTALL, "verify", source.path, target)
    return show(times)


def compare_on(name, fill, folder, repeats, table):
    times = defaultdict(list)
    with Filesystem(folder, "source") as source:
        fill(source.path)
        print(f"First pass, {name}: {samples.describe(source.path)}")
        run("sync", "--file-system", source.path)
        time.sleep(SETTLING_SECONDS)
        first = first_passes(source, folder, repeats)
        table.add_copiers(f"First pass, {name}", "1.5, and ahead of fpsync", first)
        for _ in range(repeats):
            source.fill_cache()
            with fresh_target(folder) as target:
                times["resume: zinstall"].append(resume(source.path, target))
        final_passes(source, folder, 2 * repeats + 1, times)
    later = show(times)
    final = later["final: zinstall"] / later["final: rsync loop"]
    table.add(f"Final pass and check, {name}", "0.5 of the loop's time", f"{final:.2f}")
    resumed = later["resume: zinstall"] / first["zinstall"]
    table.add(f"Resuming at 90%, {name}", "0.2 of a full pass", f"{resumed:.2f}")


def from_a_slow_source(folder, repeats, table):
    with Filesystem(folder, "source") as source:
        samples.fill_with_documentation(source.path)
        print(f"With {DELAY} added to each read: {samples.describe(source.path)}")
        source.delay_reads(DELAY)
        medians = first_passes(source, folder, repeats, is_cold=True)
    table.add_copiers(f"First pass, {DELAY} added to each read", "2", medians)


def watched_copy(source, target):
    """The seconds, and the most memory that zinstall and all that it starts have held."""
    started, peaks = time.monotonic(), {"proportional": 0, "summed resident": 0}
    argv = [*commands(source, target)["zinstall"], "--json"]
    with tempfile.TemporaryFile() as output, psutil.Popen(argv, stdout=output) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                now = [p.memory_full_info() for p in (process, *process.children(recursive=True))]
                sums = sum(each.pss for each in now), sum(each.rss for each in now)
                peaks = {kind: max(peaks[kind], s) for kind, s in zip(peaks, sums, strict=True)}
            time.sleep(0.5)
        output.seek(0)
        assert json.loads(output.readlines()[-1])["outcome"] == "done"
    return time.monotonic() - started, peaks


def scale(folder, repeats, table):
    times, memory = defaultdict(list), defaultdict(list)
    with Filesystem(folder, "few") as few, Filesystem(folder, "many") as many:
        sources = {f"{FILES:,} files": few, f"{10 * FILES:,} files": many}
        for source, count in ((few, FILES), (many, 10 * FILES)):
            samples.fill_with_generated_files(source.path, count)
        print("Ten times the files")
        for _ in range(repeats):
            for label, source in sources.items():
                # The larger would not fit in the cache, so neither starts there.
                source.empty_cache()
                with fresh_target(folder) as target:
                    seconds, peaks = watched_copy(source.path, target)
                times[label].append(seconds)
                for kind, peak in peaks.items():
                    memory[f"{label}, {kind}"].append(peak / 10**6)
    smaller, larger = show(times).values()
    held = show(memory, "MB")[f"{10 * FILES:,} files, proportional"]
    measured = f"{larger / smaller / 10:.2f} of the time per file, {held:.0f} MB"
    table.add("Three million files", "no slower per file, under 200 MB", measured)


def benchmark(part, repeats, table):
    if os.geteuid() != 0:
        raise click.ClickException("This mounts image files of its own, and so needs root.")
    with tempfile.TemporaryDirectory(prefix="zinstall-bench-", dir="/var/tmp") as name:
        folder = Path(name)
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
        if part == "system":
            compare_on("system files", samples.fill_with_system_files, folder, repeats, table)
        elif part == "generated":
            fill = partial(samples.fill_with_generated_files, count=FILES)
            compare_on("tiny files", fill, folder, repeats, table)
        elif part == "slow":
            from_a_slow_source(folder, repeats, table)
        else:
            scale(folder, repeats, table)
