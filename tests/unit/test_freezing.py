"""Making a real filesystem read-only, while real processes hold on to it."""

import os
import shutil
import signal
import subprocess
from types import SimpleNamespace

import pytest

from steps.convert.switch import freezing
from zinstall.model.errors import Failure
from zinstall.model.machine import Machine
from zinstall.system import open_files, processes, systemd, writers
from zinstall.system.host import Host
from zinstall.system.mounts import list_mounts
from zinstall.system.runner import Result, Runner


class OnlyMounts(Runner):
    async def _execute(self, command, *rest):
        return await super()._execute(command, *rest) if command.argv[0] == "mount" else Result(0)


@pytest.fixture
def source(scratch, mounts, monkeypatch):
    """zinstall sees no process but those that `start` starts."""
    place, children, host = mounts.new(scratch / "source"), [], Host(OnlyMounts())
    for module in (open_files, processes, systemd, writers):
        monkeypatch.setattr(module, "pids", lambda _: [child.pid for child in children])
    monkeypatch.setattr(systemd, "unit_of", lambda *_: "")
    monkeypatch.setattr(freezing, "SECONDS_TO_END", 0.3)
    monkeypatch.setattr(freezing, "SECONDS_TO_FREEZE", 1)

    def start(*argv, **options):
        children.append(subprocess.Popen(argv, cwd=place, stdout=subprocess.PIPE, **options))
        children[-1].stdout.readline()
        return children[-1]

    view = mounts.mount(scratch / "view", "--bind", "-o", "ro", place)
    machine = Machine(mounts=tuple(list_mounts(host)))
    origin = SimpleNamespace(copied_mounts=(str(place),))
    run = SimpleNamespace(host=host, machine=machine, origin=origin, note=print)
    views = {str(view): machine.mount_at(str(place))}
    yield SimpleNamespace(place=place, start=start, run=run, views=views)
    for child in children:
        child.kill()
        child.communicate()


def is_read_only(place):
    return bool(os.statvfs(place).f_flag & os.ST_RDONLY)


async def test_writers_get_their_last_word_and_then_end(source):
    polite = "exec 3>log; trap 'echo closed >&3; exit' TERM; echo; while :; do :; done"
    source.start("sh", "-c", polite)
    deaf = source.start("sh", "-c", "exec 3>other; trap '' TERM; echo; exec sleep 60")
    idle = source.start("sh", "-c", "echo; exec sleep 60")
    await freezing.freeze(source.run, source.views)
    assert (is_read_only(source.place), (source.place / "log").read_text()) == (True, "closed\n")
    assert (deaf.poll(), idle.poll()) == (-signal.SIGKILL, None)
    await freezing.thaw(source.run, source.views)
    assert not is_read_only(source.place)


async def test_a_program_that_an_upgrade_has_replaced_does_not_keep_it_busy(source):
    program = shutil.copy("/bin/sh", source.place)
    source.start(program, "-c", "echo; read line", stdin=subprocess.PIPE)
    os.unlink(program)
    await freezing.freeze(source.run, source.views)
    assert is_read_only(source.place)


async def test_a_storage_daemon_is_spared_and_named(source):
    script = "exec 3>log; echo; read line"
    daemon = source.start("@daemon", "-c", script, executable="/bin/sh", stdin=subprocess.PIPE)
    with pytest.raises(Failure, match=rf"cannot be made read-only.*process {daemon.pid}"):
        await freezing.freeze(source.run, source.views)
    assert (daemon.poll(), is_read_only(source.place)) == (None, False)
