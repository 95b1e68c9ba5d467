import contextlib
from collections.abc import AsyncIterator

from zinstall.model.command import command
from zinstall.model.machine import Mount
from zinstall.model.tables import unescape
from zinstall.system.host import Host


def parse_mountinfo(text: str) -> list[Mount]:
    mounts = []
    for line in filter(None, text.split("\n")):
        head, _, tail = (part.split(" ") for part in line.partition(" - "))
        options = (*head[5].split(","), *tail[2].split(","))
        mounts.append(
            Mount(
                target=unescape(head[4]),
                source=unescape(tail[1]),
                filesystem=tail[0],
                # The rest can hold user names and server addresses, and decide nothing.
                options=tuple(o for o in options if "=" not in o or o.startswith("subvol=")),
                number=head[2],
                subtree=unescape(head[3]),
            )
        )
    return mounts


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
