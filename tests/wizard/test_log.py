"""The log pane of a run."""

import asyncio
import contextlib

from screens.run.progress import LOG_LINES
from tests.support.machines import MIB, debian, plan_for
from tests.support.piloting import StubBackend, run_status, wizard
from zinstall.model.event import Event
from zinstall.model.paths import TARGET_ROOT
from zinstall.model.progress import Progress


@contextlib.asynccontextmanager
async def watching(*events):
    async def follow():
        for event in events:
            yield event
        await asyncio.Future()

    status = run_status(plan_for(debian()).job, "running").but(running=True)
    backend = StubBackend(debian(), status)
    backend.follow = follow
    async with wizard(backend) as user:
        await user.sees("Converting")
        yield user


def output(words):
    return Event(kind="output", text=words)


async def test_a_long_line_is_wrapped_whole_and_found_across_the_break(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    name = "/home/" + "folder/" * 20 + "\u78c1\u76d8" * 30 + "/[b]thesis.odt"
    async with watching(output(name), *map(output, map(str, range(40)))) as user:
        await user.sees(" 39")
        await user.types_ahead(f"/{'folder/' * 20}\r")
        await user.sees("1/1", "thesis.odt")
        assert name in "".join(user.screen.split())


async def test_a_second_search_starts_empty():
    async with watching(output("apples"), output("pears"), output("pears")) as user:
        await user.types_ahead("/apples\r/pears\r")
        await user.sees("2/2")
        await user.press("escape", "slash")
        assert user.app.focused.value == ""


async def test_the_copy_is_told_by_its_folders_and_progress_and_its_errors_stay():
    argv = (
        "rsync",
        "-aHAXXS",
        "--filter=merge /run/rules",
        "/view/./2_PATHS",
        f"{TARGET_ROOT}/home/",
    )
    rsync = Event(kind="command", text=" ".join(argv), argv=argv)
    ends = [Event(kind="exit", argv=argv, status=status, seconds=1) for status in (0, 23)]
    steps = (
        Event(kind="progress", time=n, progress=Progress(activity="Pass", done=n * MIB, total=MIB))
        for n in range(1, 26)
    )
    async with watching(rsync, rsync, *steps, output("Input/output error"), *ends) as user:
        await user.sees("Pass: 10.0 MiB", "Pass: 20.0 MiB", "output error", "[rsync: status 23")
        assert user.screen.count("Copying /home ") == 1
        for noise in ("-aHAXXS", "status 0", "11.0 MiB"):
            assert noise not in user.screen


async def test_the_oldest_lines_go_and_the_end_stays_in_sight():
    count = LOG_LINES * 2
    async with watching(*(output(f"line {n}.") for n in range(count))) as user:
        await user.sees(f"line {count - 1}.")
        await user.types_ahead("/line 0.\r")
        await user.sees("Not in the log")
