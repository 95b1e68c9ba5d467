import contextlib
from collections.abc import AsyncIterator

from zinstall.model.command import command
from zinstall.system.host import Host
from zinstall.system.installation import Installation
from zinstall.system.mounts import mounted
from zinstall.system.tree import Tree

_RESOLVER = "/etc/resolv.conf"


@contextlib.asynccontextmanager
async def chroot_mounts(host: Host, root: str) -> AsyncIterator[None]:
    """Give the system under `root` what its own tools expect to find mounted."""
    tree = Tree(host.path(root))

    def inside(folder: str) -> str:
        return f"{root}/{tree.make_folder(folder).relative_to(tree.root)}"

    async with contextlib.AsyncExitStack() as stack:
        # A /run of its own keeps programs from reaching the running systemd. None of the binds
        # is recursive, so unmounting cannot spread to the host, and efivars stays out of reach.
        for source, folder, options in (
            ("proc", "/proc", ("-t", "proc")),
            ("sysfs", "/sys", ("-t", "sysfs")),
            ("/dev", "/dev", ("--bind", "--make-slave")),
            ("/dev/pts", "/dev/pts", ("--bind", "--make-slave")),
            ("tmpfs", "/run", ("-t", "tmpfs", "-o", "mode=755")),
            ("/run/udev", "/run/udev", ("--bind", "--make-slave", "-o", "ro")),
        ):
            if not source.startswith("/") or host.path(source).is_dir():
                await stack.enter_async_context(mounted(host, source, inside(folder), *options))
        yield


@contextlib.asynccontextmanager
async def hosts_resolver(system: Installation) -> AsyncIterator[None]:
    """Names resolve as on the host, and no file changes. Call inside `chroot_mounts`."""
    host, tree = system.host, system.tree
    settings, place = host.read(_RESOLVER), f"/{tree.path(_RESOLVER).relative_to(host.root)}"
    async with contextlib.AsyncExitStack() as stack:
        if place.startswith(system.outside("/run") + "/"):
            tree.write(_RESOLVER, settings)  # a link into the chroot's own /run, which is in memory
        elif settings and tree.exists(_RESOLVER):
            await host.runner.run(command("mount", "--bind", "-o", "ro", _RESOLVER, place))
            stack.push_async_callback(host.runner.run, command("umount", place))
        yield
