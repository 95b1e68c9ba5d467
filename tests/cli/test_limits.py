"""Input past a limit is refused by name, in a process that is given little memory."""

import os
import subprocess
import sys
import threading
import time

import pytest

from tests.unit.test_answers import MINIMAL
from zinstall.control.documents import load_answers
from zinstall.model.errors import BadInput
from zinstall.system import textfile
from zinstall.system.tree import Tree

MEMORY = 500 * 1024 * 1024
MACHINE = '{{"version": 1, "disks": [{}]}}'.format
DISK = '{{"path": "/dev/sda", "kind": "disk", {}}}'.format
ANSWERS = {
    "dotted key": (lambda: ".".join("a" * 20_000) + "=1", "line 1: a key or value is over"),
    "quoted parts": (lambda: "\n[" + ' . "a"' * 20_000 + "]", "line 2: a key or value is over"),
    "long number": (lambda: "version = " + "9" * 1_000_000, "100 characters outside quotes"),
    "many tables": (lambda: "".join(f"[a{n}.b.c]\n" for n in range(70_000)), "100,000 keys"),
    "deep tables": (lambda: "x = " + "{a = " * 5000, "over the limit of 16 levels"),
    "long key": (lambda: f'"{"k" * 1_000_000}" = 1', "unknown key kkk"),
    "open quotes": (lambda: 'x = "' + '\\"' * 500_000, "not valid TOML"),
    "wrong entries": (lambda: MINIMAL + "[source]\nexclude = [" + "1," * 100_000 + "]", "[0]"),
}
MACHINES = {
    "wrong entries": (lambda: MACHINE("{}," * 400_000 + "{}"), "disks.0.path is missing"),
    "wrong values": (
        lambda: (
            '{"version": 1, "packages": {' + ",".join(f'"{n}":1' for n in range(500_000)) + "}}"
        ),
        "packages.0 is not valid",
    ),
    "unknown keys": (
        lambda: MACHINE(DISK(",".join(f'"k{n}":1' for n in range(500_000)))),
        "disks.0.k0 is unknown",
    ),
    "many values": (lambda: MACHINE("{}," * 5_000_000), "over the limit of 1,000,000 values"),
    "deep": (lambda: MACHINE("[" * 100 + "]" * 100), "over the limit of 64 levels"),
    "very deep": (lambda: MACHINE("[" * 500_000), "over the limit of 64 levels"),
    "long number": (lambda: MACHINE("9" * 10_000_000), "over the limit of 60 digits"),
    "huge size": (lambda: MACHINE(DISK(f'"size": {10**400}')), "disks.0.size is not valid"),
    "long key": (lambda: MACHINE(DISK(f'"{"k" * 10_000_000}": 1')), "kkk... is unknown"),
}


def refusal(*arguments):
    argv = ["prlimit", f"--as={MEMORY}", "--cpu=20", sys.executable, "-m", "zinstall", *arguments]
    result = subprocess.run(argv, capture_output=True, text=True, timeout=120)
    assert (result.returncode, len(result.stderr) < 500) == (2, True), result.stderr[-500:]
    return result.stderr


@pytest.mark.parametrize("name", ANSWERS)
def test_answers(tmp_path, name):
    content, message = ANSWERS[name]
    (tmp_path / "file").write_text(content())
    assert message in refusal("plan", "--config", tmp_path / "file", "--machine", "plain-bios")


@pytest.mark.parametrize("name", MACHINES)
def test_machine_files(tmp_path, name):
    content, message = MACHINES[name]
    (tmp_path / "file").write_text(content())
    assert message in refusal("disks", "--machine", tmp_path / "file")


@pytest.mark.parametrize(
    ("piece", "count", "message"),
    [("a: b\n", 800_000, "50,000 lines"), ("{},", 1_300_000, "objects"), ("\ufdfa", 10**6, "MiB")],
)
def test_smartctl_output(tmp_path, piece, count, message):
    (tmp_path / "file").write_text("Device Model: a disk\n" + piece * count)
    assert message in refusal("inspect", tmp_path / "file")


@pytest.mark.parametrize("quote", ['"', "'", '"""', "'''"])
def test_quoted_text_and_comments_count_toward_no_limit(tmp_path, quote):
    path = "/" + "[{a.=#" * 300
    text = f"{MINIMAL}# it's {path}\n[source]\nexclude = [{f'{quote}{path}{quote}, ' * 200}]"
    (tmp_path / "file").write_text(text)
    assert load_answers(str(tmp_path / "file")).source.exclude == (path,) * 200


@pytest.fixture
def pipe(tmp_path, monkeypatch):
    monkeypatch.setattr(textfile, "PIPE_SECONDS", 0.05)
    os.mkfifo(tmp_path / "pipe")
    return tmp_path / "pipe"


def test_a_pipe_without_a_writer_is_refused(pipe):
    with pytest.raises(BadInput, match="nothing wrote to it"):
        load_answers(str(pipe))


def test_a_pipe_with_a_slow_writer_is_read(pipe):
    def write(fd):
        time.sleep(0.5)
        os.write(fd, MINIMAL.encode())
        os.close(fd)

    threading.Thread(target=write, args=[os.open(pipe, os.O_RDWR)]).start()
    assert load_answers(str(pipe)).target.disks == ("/dev/sdb",)


def test_a_systems_own_files_must_come_to_an_end(pipe):
    (pipe.parent / "endless").symlink_to("/dev/zero")
    (pipe.parent / "masked").symlink_to("/dev/null")
    with (pipe.parent / "huge").open("wb") as file:
        file.truncate(2**33)
    for name, cause in (("pipe", "plain"), ("endless", "plain"), ("huge", "limit of 64.0 MiB")):
        with pytest.raises(OSError, match=cause):
            Tree(pipe.parents[-1]).read(f"{pipe.parent}/{name}")
    assert Tree(pipe.parents[-1]).read(f"{pipe.parent}/masked") == ""
