"""The benchmark command, with the real fio where that is installed."""

import asyncio
import json
import os
import shutil

import pytest

from zinstall.control import bench
from zinstall.control.bench import BenchControl
from zinstall.model.errors import Failure, Refused
from zinstall.model.sizes import GIB, MIB
from zinstall.model.speed import WORKLOADS, Figure, Measurement
from zinstall.planner.text import speed
from zinstall.system.fio import read_figure

needs_fio = pytest.mark.skipif(not shutil.which("fio"), reason="needs fio")


def measurement(filesystem, factor=1.0, **fields):
    figures = tuple(
        Figure(
            block=block,
            jobs=jobs,
            fsync=fsync,
            **dict.fromkeys(("read", "write"), factor * block * (90 if fsync else 400)),
            **dict.fromkeys(("read_iops", "write_iops"), 1),
        )
        for block, jobs in WORKLOADS
        for fsync in (False, True)
    )
    facts = {"time": 1e9, "folder": "/var/tmp", "size": GIB, "seconds": 5, "memory": 8 * GIB}
    source = "rpool/var/tmp" if filesystem == "zfs" else "/dev/sda2"
    return Measurement(filesystem=filesystem, source=source, figures=figures, **facts | fields)


@pytest.fixture
def place(scratch, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(bench, "QUICK_SECONDS", 1)
    monkeypatch.setattr(bench, "WORKLOADS", WORKLOADS[1:2])
    monkeypatch.setattr(speed, "_QUICK_SIZE", 16 * MIB)
    (folder := scratch / "odd: name").mkdir()
    return folder


@needs_fio
async def test_a_run_is_saved_and_leaves_nothing(place, zinstall):
    leftover = place / f"zinstall-scratch-{os.geteuid()}"
    leftover.mkdir(0o700)
    (leftover / "scratch.0.0").write_text("from a run that was killed")
    await BenchControl().measure(str(place), True, print)
    (run,) = json.loads(zinstall("bench", "--show", "--json"))["runs"]
    assert [(f["jobs"], f["fsync"]) for f in run["figures"]] == [(16, False), (16, True)]
    assert all(f["write"] == pytest.approx(f["write_iops"] * f["block"]) for f in run["figures"])
    assert all(f["read"] > 0 for f in run["figures"])
    assert list(place.parent.rglob("*")) == [place]


@needs_fio
async def test_a_stopped_run_leaves_nothing_and_a_second_is_refused(place):
    first = asyncio.create_task(BenchControl().measure(str(place), True, print))
    await asyncio.sleep(0.3)
    with pytest.raises(Refused, match="Another"):
        await BenchControl().measure(str(place), True, print)
    first.cancel()
    await asyncio.wait([first])
    assert (list(place.iterdir()), BenchControl().saved()) == ([], ())


@needs_fio
async def test_a_folder_of_the_same_name_is_not_removed(place):
    mine = place / f"zinstall-scratch-{os.geteuid()}"
    mine.mkdir(0o700)
    (mine / "thesis").touch()
    with pytest.raises(Refused, match="did not make it"):
        await BenchControl().measure(str(place), True, print)
    assert (mine / "thesis").exists()


def test_bad_input(place, zinstall):
    assert "not a folder" in zinstall("bench", str(place / "absent"), expect=2)
    assert "No results" in zinstall("bench", "--show", expect=3)
    bench.results_path().parent.mkdir()
    bench.results_path().write_text("{")
    assert "damaged" in zinstall("bench", "--show", expect=2)
    with pytest.raises(Failure, match="cannot be read"):
        read_figure("fio: no", WORKLOADS[0], False)


def test_the_size_follows_the_free_space():
    assert [speed.scratch_size(free * GIB, False) for free in (2, 900)] == [GIB // 2, 16 * GIB]
    with pytest.raises(Refused, match="is needed"):
        speed.scratch_size(63 * MIB, True)


def test_zfs_is_held_against_the_last_like_run_from_before():
    before, after = measurement("ext4"), measurement("zfs", 1.5, compression="zstd")
    runs = speed.compared([before, measurement("ext4", 3, seconds=60), measurement("zfs"), after])
    assert runs == [before, after]
    assert all(line.endswith(" 1.50x") for line in list(speed.table_lines(runs))[1:])
    bars = list(speed.bar_lines(runs))
    assert (bars[0].count("="), bars[1].count("#")) == (16, 24)
    assert max(map(len, [*bars, *speed.table_lines(runs)])) < 76
    notes = " ".join(speed.caveats(runs))
    assert ("ZFS's cache" in notes, "zstd" in notes) == (True, True)
    assert not list(speed.caveats([before.but(memory=MIB)] * 2))
