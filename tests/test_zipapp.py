import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from release.build import PYTHONS, build
from tests.machines import debian
from zinstall.engine.state import encode

# They share one build, and the folder that it unpacks into.
pytestmark = pytest.mark.xdist_group("zipapp")


@pytest.fixture(scope="module")
def zipapp(tmp_path_factory):
    archive = build(tmp_path_factory.mktemp("zipapp"))
    yield archive
    unpacked = zipfile.Path(archive, "build-id").read_text()
    for folder in Path("/dev/shm").glob(f"zinstall-app-*/{unpacked}"):
        shutil.rmtree(folder, ignore_errors=True)


def interpreter(version):
    candidates = [
        *Path.home().glob(f".pyenv/versions/{version}.*/bin/python"),
        shutil.which(f"python{version}"),
    ]
    for candidate in filter(None, candidates):
        if subprocess.run([candidate, "-V"], capture_output=True).returncode == 0:
            return candidate
    pytest.skip(f"Python {version} is not installed")


@pytest.mark.parametrize("version", PYTHONS)
def test_it_needs_nothing_but_python(zipapp, tmp_path, version):
    (tmp_path / "machine.json").write_bytes(encode(debian()))
    argv = [
        interpreter(version),
        "-I",
        "-S",
        zipapp,
        "disks",
        "--json",
        "--machine",
        "machine.json",
    ]
    result = subprocess.run(argv, cwd=tmp_path, capture_output=True, check=True)
    assert [disk["eligible"] for disk in json.loads(result.stdout)] == [False, True]


def test_an_old_python_is_told_so_in_one_line(zipapp):
    result = subprocess.run([interpreter("3.9"), zipapp], capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (3, 1)
    assert "needs Python 3.11" in result.stderr
