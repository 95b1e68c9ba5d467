import gc
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.fakes.computer import Computer, start_without_forking
from tests.support.fakes.control import FakeControl
from tests.support.fakes.environments import Environments
from tests.support.folders import Folders
from tests.support.mounting import Mounts
from zinstall.model.transfer import ENTRY_COST

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """What is loaded by now stays, so searching it for garbage is wasted time."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def scratch():
    """In memory where possible: the code under test flushes whole filesystems."""
    folder = Path(
        tempfile.mkdtemp(
            prefix="zinstall-test-", dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        )
    )
    yield folder
    remove = ["rm", "-rf", "--one-file-system", folder]
    if subprocess.run(remove, check=False, capture_output=True).returncode:
        if os.geteuid() == 0 and shutil.which("chattr"):
            subprocess.run(["chattr", "-R", "-f", "-ia", folder], check=False)
        subprocess.run(["chmod", "-R", "-f", "u+rwx", folder], check=False)
        subprocess.run(remove, check=True)


@pytest.fixture
def folders(scratch, monkeypatch):
    # Fresh files are always distrusted, which would hide whether the inventory does its job.
    monkeypatch.setattr("zinstall.transfer.inventory._RACY_NS", 0)
    return Folders(scratch)


@pytest.fixture(params=["filler", "rsync"])
def way(request):
    """Who writes the files. For `Folders.send_by`."""
    return request.param


@pytest.fixture
def fresh_files(monkeypatch):
    """Every pass then has something for rsync, however slowly the test runs."""
    monkeypatch.setattr("zinstall.transfer.inventory._RACY_NS", 3600 * 10**9)


@pytest.fixture
def mounts(scratch):
    made = Mounts(scratch)
    yield made
    made.undo()


@pytest.fixture
def in_small_pieces(folders, monkeypatch):
    """A few dozen files are then treated as millions are: in parts, turns and shards."""
    monkeypatch.setattr("zinstall.transfer.listing.MOST_NAMES", 4)
    monkeypatch.setattr("zinstall.transfer.listing._PARTS", 3)
    monkeypatch.setattr("zinstall.transfer.listing.TURN_SECONDS", 0)
    monkeypatch.setattr("zinstall.transfer.sending.LEAST_COST", 5 * ENTRY_COST)
    monkeypatch.setattr("zinstall.transfer.shards.SHARD_COST", 2 * ENTRY_COST)
    folders.workers = 3


@pytest.fixture
def computer(scratch, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    # Otherwise the pretend disk would be as full as the real one under it.
    nearly_empty = os.statvfs_result((4096, 4096, 2000, 1000, 1000, 0, 0, 0, 0, 255))
    monkeypatch.setattr(os, "statvfs", lambda _: nearly_empty)
    monkeypatch.setattr("zinstall.system.runner._start", start_without_forking)
    return Computer(scratch)


@pytest.fixture
def control(computer, monkeypatch):
    monkeypatch.setattr("steps.convert.switch.shutdown.SECONDS_TO_SAY_SO", 0)
    return FakeControl(computer)


@pytest.fixture
def on_zfs(scratch, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    return Environments(scratch)


@pytest.fixture
def zinstall(tmp_path):
    """Runs the real program, and fails the test if it shows a traceback."""

    def run(*arguments, expect=0, stdin=b"", **environment):
        environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache"), **environment}
        argv = [sys.executable, "-m", "zinstall", *arguments]
        result = subprocess.run(argv, input=stdin, capture_output=True, env=environment, timeout=60)
        output = os.fsdecode(result.stdout + result.stderr)
        assert "Traceback" not in output
        assert result.returncode == expect, output
        return output

    return run
