"""Real programs that feed one another."""

import asyncio

import psutil
import pytest

from zinstall.model.command import command
from zinstall.system.runner import CommandFailed, Runner


def shell(line, *words):
    return command("sh", "-c", line, "sh", *words)


async def test_more_than_a_pipe_holds_passes_through_and_each_program_is_logged(tmp_path):
    events, count = [], tmp_path / "count"
    programs = command("head", "-c3000000", "/dev/zero"), command("cat"), shell('wc -c>"$1"', count)
    await Runner(events.append).pipe(*programs)
    assert count.read_text() == "3000000\n"
    exits = [(event.argv, event.status) for event in events if event.kind == "exit"]
    assert exits == [(program.argv, 0) for program in programs]


@pytest.mark.parametrize(
    ("sender", "receiver", "status", "said"),
    [
        (shell("echo unreadable >&2; exit 3"), command("cat"), 3, "unreadable"),
        (command("yes"), shell("echo out of space >&2; exit 4"), 4, "out of space"),
        (shell("echo unreadable >&2; exit 3"), shell("cat; exit 4"), 4, "unreadable"),
        (command("yes"), command("no-such-program"), 127, "no-such-program"),
    ],
)
async def test_a_failure_of_either_end_fails_the_whole(sender, receiver, status, said):
    with pytest.raises(CommandFailed) as failure:
        await asyncio.wait_for(Runner().pipe(sender, receiver), 30)
    assert failure.value.result.status == status
    assert said in failure.value.result.err


async def test_cancelling_ends_every_program_and_its_children():
    heard = asyncio.Queue()
    runner = Runner(lambda event: event.kind == "output" and heard.put_nowait(event.text))
    lasting = shell("sleep 60 & echo $$ $! >&2; wait")
    piping, processes = asyncio.create_task(runner.pipe(lasting, lasting)), []
    while len(processes) < 4:
        processes += [psutil.Process(int(pid)) for pid in (await heard.get()).split()]
    piping.cancel()
    with pytest.raises(asyncio.CancelledError):
        await piping
    pids = {process.pid for process in processes}
    living = (p for p in psutil.process_iter(["status"]) if p.info["status"] != "zombie")
    assert not pids & {process.pid for process in living}
