import gzip
import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from release import pythons
from release.build import DEBIANS_PYTHONS
from steps.common.install_self import as_zipapp
from steps.common.packing import PYTHONS
from tests.support.machines import debian
from zinstall.cli import COMMANDS
from zinstall.engine.formats import encode

# They share one build, and the folder that it unpacks into.
pytestmark = pytest.mark.xdist_group("zipapp")


@pytest.fixture(scope="module")
def zipapp(release):
    yield release.zipapp
    forget_unpacked(release.zipapp)


def forget_unpacked(archive):
    unpacked = zipfile.Path(archive, "build-id").read_text()
    for folder in Path("/dev/shm").glob(f"zinstall-app-*/{unpacked}"):
        shutil.rmtree(folder, ignore_errors=True)


def interpreter(version):
    if version == PYTHONS[-1]:  # Few machines have it yet.
        return pythons.from_conda_forge([f"python={version}"]) / "bin/python"
    return pythons.interpreter(version) or pytest.skip(f"Python {version} is not installed")


@pytest.mark.parametrize("version", DEBIANS_PYTHONS)
def test_a_first_start_compiles_nothing(zipapp, version):
    forget_unpacked(zipapp)
    argv = [interpreter(version), "-I", "-S", "-v", zipapp, "--help"]
    trace = subprocess.run(argv, capture_output=True, text=True, check=True).stderr
    origins = re.findall(r"(?m)^# code object from '?(\S*/zinstall-app-[^\s']*)", trace)
    assert len(origins) > 200
    assert [origin for origin in origins if not origin.endswith(".pyc")] == []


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


@pytest.fixture(scope="module")
def package(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    subprocess.run(["dpkg-deb", "--extract", release.package, folder], check=True)
    return folder


def test_the_man_page_has_every_command_and_option(package):
    page = gzip.decompress((package / "usr/share/man/man8/zinstall.8.gz").read_bytes()).decode()
    page = page.replace("\\-", "-").replace("\\&", "")
    assert set(re.findall(r"(?m)^\.SS (\S+)", page)) == set(COMMANDS) - {"worker", "arrive"}
    assert ".SS recover rollback" in page
    assert "--source-passphrase-file FILE" in page


def test_bash_completes_commands_and_options(package):
    script = """
        source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _zinstall_completion "$1"; echo "${COMPREPLY[*]}"
    """
    argv = ["bash", "-c", script, package / "usr/share/bash-completion/completions/zinstall"]
    program = Path(sys.executable).with_name("zinstall")
    for words, offered in ((["at"], "attach"), (["log", "--bu"], "--bundle")):
        assert subprocess.check_output([*argv, program, *words], text=True).strip() == offered


def test_the_package_can_hand_a_zipapp_to_the_new_system(package, zipapp, tmp_path):
    (tmp_path / "zinstall").write_bytes(as_zipapp(package / "usr/lib/zinstall"))
    argv = [sys.executable, "-I", "-S", tmp_path / "zinstall"]
    assert "Move a Debian system" in subprocess.check_output([*argv, "--help"], text=True)
    said = subprocess.check_output([*argv, "--version"], text=True)
    assert said == subprocess.check_output(
        [sys.executable, "-m", "zinstall", "--version"], text=True
    )
