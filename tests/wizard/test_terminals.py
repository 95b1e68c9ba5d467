"""The real program in a pseudo-terminal, as a console or a serial line would have it."""

import os
import re
import sys

import pexpect
import pytest

import assets
from tests.support.machines import debian, disk
from tests.support.piloting import wizard
from zinstall.control.documents import load_machine
from zinstall.control.runs import RunControl
from zinstall.engine.formats import encode

MODEL = "Caf\u00e9 \u78c1\u76d8 [b] \x1b]0;title\x07"


@pytest.fixture
def start(tmp_path):
    (tmp_path / "machine.json").write_bytes(encode(debian(disk("/dev/sdb", model=MODEL))))
    children = []

    def start(size=(24, 80), **environment):
        argv = ["-m", "zinstall", "--machine", str(tmp_path / "machine.json")]
        surroundings = {**os.environ, "LC_ALL": "", "LANG": "C.UTF-8", **environment}
        surroundings.pop("COLORTERM", None)
        children.append(pexpect.spawn(sys.executable, argv, env=surroundings, dimensions=size))
        children[-1].expect("Tour the wizard", timeout=60)
        return children[-1]

    yield start
    for child in children:
        child.close(force=True)


def disk_page(child):
    child.send("\r")
    child.expect("look again")
    return child.before


@pytest.mark.parametrize(
    "environment", [{"TERM": "linux"}, {"TERM": "vt220"}, {"TERM": "xterm", "LANG": "C"}]
)
def test_a_plain_terminal_gets_ascii_and_sixteen_colours(start, environment):
    drawn = disk_page(start(**environment))
    assert drawn.isascii()
    assert b"Cafe ???? [b] \\x1b]0;title" in drawn
    assert not re.search(rb"\x1b\[[\d;]*[34]8;[25]", drawn)


def test_a_capable_terminal_gets_the_name_as_it_is(start):
    assert "Caf\u00e9 \u78c1\u76d8".encode() in disk_page(start(TERM="xterm-256color"))


def test_without_colour_the_choice_is_still_marked(start):
    drawn = disk_page(start(TERM="xterm", NO_COLOR="1"))
    codes = {code for found in re.findall(rb"\x1b\[([\d;]*)m", drawn) for code in found.split(b";")}
    assert not [code for code in codes if re.fullmatch(rb"(3|4|9|10)[0-8]", code)]
    assert b"> " in drawn


def test_line_noise_and_resizes_do_not_end_it(start):
    child = start(size=(0, 0), TERM="vt220")
    os.write(child.child_fd, b"\xff\xfe")
    for size in ((5, 20), (50, 160), (24, 80)):
        child.setwinsize(*size)
    assert b"/dev/sdb" in disk_page(child)
    child.sendcontrol("c")
    child.expect(pexpect.EOF)
    assert child.wait() == 0


@pytest.mark.parametrize("name", assets.machines())
async def test_a_shipped_machine_is_toured_to_the_review(name):
    async with wizard(RunControl(), recorded=load_machine(name)) as user:
        await user.sees("Tour the wizard")
        await user.accepts_until("Review")
        await user.sees("will be erased", "The tour ends here")


HELD_UP_WIZARD = """
import time, zinstall.cli
from screens.session import Session

async def look(session):
    time.sleep(600)

Session.look = look
zinstall.cli.main()
"""


def test_it_says_what_it_is_doing_before_a_probe_can_hold_it_up():
    argv = ["-c", HELD_UP_WIZARD, "--machine", "md-raid"]
    child = pexpect.spawn(sys.executable, argv, env={**os.environ, "TERM": "linux"}, timeout=60)
    try:
        child.expect_exact("Starting the wizard...")
        child.expect_exact("Looking at this machine and its disks...")
    finally:
        child.close(force=True)
