"""`make test-vm` runs what has not passed on this code, and nothing else."""

import json
import subprocess
import sys
import time
import zipfile

import pytest

from tests.support import ROOT

CONFTEST = """
import os, pathlib
from tests.vm.record import Record

def pytest_configure(config):
    config.pluginmanager.register(Record(pathlib.Path("kept"), "app.pyz", "AGAIN" in os.environ))
"""
SCENARIOS = """
import os, pathlib

def begin(name):
    print(name, file=open("ran", "a"))
    pathlib.Path("kept", name).mkdir(exist_ok=True)
    for file in ("console.log", "new.qcow2"):
        pathlib.Path("kept", name, file).touch()

def test_first():
    begin("test_first")

def test_second():
    begin("test_second")
    if "STOP" in os.environ:
        raise KeyboardInterrupt
    assert "FAIL" not in os.environ
"""
WITH_A_SUBTEST = """
import time

def test_parts(subtests):
    with subtests.test():
        time.sleep(1)
        assert False
"""
BOTH = ["test_first", "test_second"]


def build(folder, name):
    with zipfile.ZipFile(folder / "app.pyz", "w") as archive:
        archive.writestr("build-id", name)


@pytest.fixture
def run(tmp_path):
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tmp_path / "test_all.py").write_text(SCENARIOS)
    build(tmp_path, "one")

    def run(*arguments, status=0, **settings):
        (tmp_path / "ran").write_text("")
        settings |= {"PYTHONPATH": ROOT, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        argv = [sys.executable, "-m", "pytest", *arguments]
        result = subprocess.run(argv, cwd=tmp_path, env=settings, capture_output=True, text=True)
        assert result.returncode == status, result.stdout
        return (tmp_path / "ran").read_text().split(), result.stdout

    return run


def test_a_stopped_run_goes_on_where_it_was(run):
    assert run(STOP="1", status=2)[0] == BOTH
    assert run()[0] == ["test_second"]
    ran, table = run()
    assert (ran, "2 of 2 have passed" in table) == ([], True)
    assert run(AGAIN="1")[0] == BOTH


def test_only_a_failure_keeps_its_disks(run, tmp_path):
    assert "make enter ARGS=test_second" in run(FAIL="1", status=1)[1]
    assert [path.parent.name for path in tmp_path.glob("kept/*/*.qcow2")] == ["test_second"]
    assert len(list(tmp_path.glob("kept/*/console.log"))) == 2
    assert run()[0] == ["test_second"]


def test_a_pass_counts_only_for_its_product_and_its_scenario(run, tmp_path):
    run()
    build(tmp_path, "two")
    assert run()[0] == BOTH
    (tmp_path / "test_all.py").write_text(f"{SCENARIOS}\n# changed\n")
    assert run()[0] == BOTH


def test_a_name_that_selects_nothing_is_no_success(run):
    assert run("-k", "misspelt", status=5)[0] == []


def test_a_subtest_can_fail_its_scenario_and_its_time_counts_once(run, tmp_path):
    (tmp_path / "test_all.py").write_text(WITH_A_SUBTEST)
    began = time.monotonic()
    run(status=1)
    elapsed = time.monotonic() - began
    outcome = json.loads((tmp_path / "kept/test_parts.json").read_text())
    assert not outcome["passed"]
    assert 1 <= outcome["seconds"] < elapsed
