"""How many processes a copy uses, how they end, and how much room they leave to others."""

import contextlib
import os
import signal
import time

import psutil
import pytest

from tests.support.fakes.computer import write_files
from zinstall.model.errors import Failure
from zinstall.system.host import Host
from zinstall.system.load import Crew, suitable_crew
from zinstall.system.lock import try_lock
from zinstall.system.spreading import spread
from zinstall.system.threads import Stop, Stopped


@pytest.mark.parametrize(
    ("disk", "rotates", "layer", "workers"),
    [
        ("sda", 1, "partition", 1),
        ("sda", 1, "volume", 1),
        ("sda", 1, "btrfs", 1),
        ("sda", 0, "volume", 4),
        ("nvme0n1", 0, "partition", 4),
        ("vda", 1, "partition", 4),
    ],
)
def test_a_spinning_source_gets_one_worker(tmp_path, monkeypatch, disk, rotates, layer, workers):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(12)))
    number, source = {"partition": ("8:1", "root"), "volume": ("253:0", "dm-0")}.get(
        layer, ("0:30", f"{disk}1")
    )
    write_files(
        tmp_path,
        {
            "proc/self/mountinfo": f"1 0 {number} / / rw - any /dev/{source} rw\n",
            f"sys/devices/{disk}/queue/rotational": f"{rotates}\n",
            f"sys/devices/{disk}/{disk}1/partition": "1\n",
        },
    )
    for link, device in {
        "dev/block/8:1": f"{disk}/{disk}1",
        "dev/block/253:0": "dm-0",
        f"class/block/{disk}1": f"{disk}/{disk}1",
        "devices/dm-0/slaves/below": f"{disk}/{disk}1",
    }.items():
        (tmp_path / "sys" / link).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "sys" / link).symlink_to(tmp_path / "sys/devices" / device)
    most = 1 if workers == 1 else 16
    assert suitable_crew(Host(root=tmp_path), ["/home"]) == Crew(workers, most)
    assert suitable_crew(Host(root=tmp_path), ["/home"], chosen=2) == Crew(2, 2)


def halving(at_leaf):
    """A worker that splits a range until single numbers are left."""

    def turn(tasks):
        numbers = tasks.pop()
        if len(numbers) == 1:
            return [at_leaf(numbers[0])]
        tasks += [numbers[::2], numbers[1::2]]
        return []

    return lambda _: contextlib.nullcontext(turn)


def results(at_leaf, stop=None):
    turns = spread(halving(at_leaf), [range(40)], Crew(3, 3), stop or Stop())
    return [result for turn in turns for result in turn]


def test_helpers_do_each_task_once_and_are_gone_afterwards():
    done = results(lambda number: (number, os.getpid()))
    assert sorted(number for number, _ in done) == list(range(40))
    helpers = {pid for _, pid in done}
    assert len(helpers) > 1
    assert not any(map(psutil.pid_exists, helpers))


def test_helpers_hold_none_of_their_parents_locks(tmp_path):
    lock = try_lock(tmp_path / "lock")
    held = results(lambda _: [file.path for file in psutil.Process().open_files()])
    os.close(lock)
    assert all(str(tmp_path / "lock") not in paths for paths in held)


def test_a_helpers_error_or_death_ends_the_work(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        results(lambda _: os.stat(tmp_path / "absent"))
    with pytest.raises(Failure, match="was killed"):
        results(lambda _: os.kill(os.getpid(), signal.SIGKILL))


def test_a_stop_ends_the_helpers():
    stop = Stop()
    stop.set()
    with pytest.raises(Stopped):
        results(lambda _: signal.pause(), stop)


def test_busy_helpers_see_a_stop_and_get_time_to_tidy_up(tmp_path):
    stop = Stop()

    def turn(tasks):
        if (task := tasks.pop()) == "quick":
            while len(list(tmp_path.iterdir())) < 2:
                time.sleep(0.01)
            return
        (tmp_path / task).touch()
        try:
            while True:
                stop.check()
                time.sleep(0.01)
        finally:
            time.sleep(0.1)
            (tmp_path / task).write_text("tidied")

    tasks = ["one", "two", "quick"]
    turns = spread(lambda _: contextlib.nullcontext(turn), tasks, Crew(3, 3), stop, are_long=True)
    next(turns)
    stop.set()
    with pytest.raises(Stopped):
        next(turns)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["tidied"] * 2


async def test_only_live_passes_are_gentle(computer, control, fresh_files):
    seen = set()

    def note(words):
        if words[0] == "rsync":
            node = next(name for name, state in control.states().items() if state == "running")
            is_idle = psutil.Process().ionice().ioclass == psutil.IOPRIO_CLASS_IDLE
            seen.add((node, is_idle, "--bwlimit=20480" in words))

    computer.on_command = note
    assert (await control.convert(run={"workers": 1, "bandwidth_limit": "20M"})).outcome == "done"
    assert seen == {("copy", True, True), ("final-copy", False, False)}


def test_a_worker_runs_none_of_its_parents_signal_handlers():
    def resized(*_):
        raise RuntimeError("The wizard's handler ran in a worker.")

    def turn(tasks):
        os.kill(os.getpid(), signal.SIGWINCH)
        return tasks.pop()

    before = signal.signal(signal.SIGWINCH, resized)
    try:
        done = spread(lambda _: contextlib.nullcontext(turn), [1, 2], Crew(2, 2), Stop(), True)
        assert sorted(done) == [1, 2]
    finally:
        signal.signal(signal.SIGWINCH, before)
