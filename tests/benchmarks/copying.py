"""The copy against the rsync loop and cp on ext4. docs/explanation/speed.md has the method."""

import asyncio
import contextlib
import json
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import click
import psutil

from tests.benchmarks import samples
from tests.benchmarks.samples import Filesystem, run
from zinstall.model.transfer import Volume
from zinstall.system.host import Host
from zinstall.system.threads import Stop
from zinstall.transfer.passes import Copier
from zinstall.transfer.verify import verify

FILES = 300_000
CHANGED = 0.001
SETTLING_SECONDS = 2.5


def commands(source, target):
    return {
        "rsync loop": ["rsync", "-aSHAXx", "--delete", f"{source}/", f"{target}/"],
        "cp -a": ["cp", "-a", f"{source}/.", target],
        "zinstall": [sys.executable, "-m", "zinstall", "copy", source, target, "--delete"],
    }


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
    run(sys.executable, "-m", "zinstall", "verify", source, target)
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


def compare_on(name, fill, folder, repeats):
    times = defaultdict(list)
    with Filesystem(folder, "source") as source:
        fill(source.path)
        print(f"{name}: {samples.describe(source.path)}")
        run("sync", "--file-system", source.path)
        time.sleep(SETTLING_SECONDS)
        for _ in range(repeats):
            for tool in commands("", ""):
                with fresh_target(folder) as target:
                    times[f"first: {tool}"].append(
                        timed(commands(source.path, target)[tool], target)
                    )
            with fresh_target(folder) as target:
                times["resume: zinstall"].append(resume(source.path, target))
        final_passes(source, folder, 2 * repeats + 1, times)
    median = show(times)
    for label, ours, theirs in (
        ("The loop's first pass over ours", "first: rsync loop", "first: zinstall"),
        ("The loop's first pass over cp's", "first: rsync loop", "first: cp -a"),
        ("Our final pass and check over the loop's", "final: zinstall", "final: rsync loop"),
        ("Resuming over a full pass", "resume: zinstall", "first: zinstall"),
    ):
        print(f"  {label}: {median[ours] / median[theirs]:.2f}")


def show(figures, unit="s"):
    for label, values in figures.items():
        each = " ".join(f"{value:.2f}" for value in values)
        print(f"  {label}: {statistics.median(values):.2f} {unit}   ({each})")
    return {label: statistics.median(values) for label, values in figures.items()}


def watched_copy(source, target):
    """The seconds, and the most resident memory of zinstall's processes and of the rsyncs."""
    started, peaks = time.monotonic(), {"zinstall": 0, "rsync": 0}
    argv = [*commands(source, target)["zinstall"], "--json"]
    with tempfile.TemporaryFile() as output, psutil.Popen(argv, stdout=output) as process:
        while process.poll() is None:
            now = dict.fromkeys(peaks, 0)
            with contextlib.suppress(psutil.Error):
                for each in (process, *process.children(recursive=True)):
                    now["rsync" if each.name() == "rsync" else "zinstall"] += each.memory_info().rss
            peaks = {kind: max(peaks[kind], now[kind]) for kind in peaks}
            time.sleep(0.2)
        output.seek(0)
        assert json.loads(output.readlines()[-1])["outcome"] == "done"
    return time.monotonic() - started, peaks


def scale(folder, repeats):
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
    show(memory, "MB")
    print(f"  The larger over the smaller: {larger / smaller:.1f}")


def benchmark(part, repeats):
    if os.geteuid() != 0:
        raise click.ClickException("This mounts image files of its own, and so needs root.")
    with tempfile.TemporaryDirectory(prefix="zinstall-bench-", dir="/var/tmp") as name:
        folder = Path(name)
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
        if part == "system":
            compare_on("System files", samples.fill_with_system_files, folder, repeats)
        elif part == "generated":
            fill = lambda root: samples.fill_with_generated_files(root, FILES)  # noqa: E731
            compare_on("Generated files", fill, folder, repeats)
        else:
            scale(folder, repeats)
