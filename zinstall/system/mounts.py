import contextlib
from collections.abc import AsyncIterator

from zinstall.model.command import command
from zinstall.model.machine import Mount
from zinstall.system.host import Host
from zinstall.system.mount_tree import covered, read_lines


def parse_mountinfo(text: str) -> list[Mount]:
    lines = read_lines(text)
    hidden = covered(lines)
    return [
        Mount(
            target=line.target,
            source=line.source,
            filesystem=line.filesystem,
            # The rest can hold user names and server addresses, and decide nothing.
            options=tuple(o for o in line.options if "=" not in o or o.startswith("subvol=")),
            number=line.number,
            subtree=line.subtree,
            covered=line.id in hidden,
        )
        for line in lines
    ]


def list_mounts(host: Host) -> list[Mount]:
    return parse_mountinfo(host.read("/proc/self/mountinfo"))


@contextlib.asynccontextmanager
async def mounted(host: Host, source: str, target: str, *options: str) -> AsyncIterator[None]:
    """Keep something mounted for the length of a block. Never unmounts lazily."""
    host.path(target).mkdir(parents=True, exist_ok=True)
    await host.runner.run(command("mount", *options, source, target))
    try:
        yield
    finally:
        await host.runner.run(command("umount", "--recursive", target))
